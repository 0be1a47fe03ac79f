# The study that `dvc repro` trains and reports. docs/settings.md lists every setting.
study: quick

# Where runs go. docs/cluster.md describes every setting here.
executor:
  kind: local # or slurm
  workers: null # runs at a time on this machine; null is one for each core
  runs_per_gpu: null # null is as many as fit on this machine, and one on Slurm
  slurm:
    partition: null
    account: null
    qos: null
    constraint: null
    gpus: 1
    gpu_type: null # such as a100
    cpus: 8
    minutes: 720
    max_jobs: null # the most that run at once
    setup: [] # shell lines, such as "module load cuda"
    options: {} # any other sbatch options, such as {mail-type: FAIL}

studies:
  # Both papers' whole experiments, far too short to learn from.
  quick:
    note: "Quick study: a check of the pipeline, too short to rank the papers' methods."
    pqn:
      envs: [breakout, pong]
      seeds: [0, 1]
      settings:
        preset: small
        steps: 1024
        num_envs: 4
        rollout_steps: 32
        minibatches: 2
        laplacian: {minibatches: 1}
        evaluation: {episodes: 1, epsilon: 0.05, max_steps: 1000, fresh_rollouts: 1}
      # One pair is long enough to learn: agents that see a room among clutter and noise.
      variants:
        learned: &in_a_room
          method: "L:S-BP"
          envs: ["grid:room-9x9-0"]
          preset: maze
          steps: 51_200
          num_envs: 128
          rollout_steps: 4
          world: {pictures: true, episode_steps: 100, slip: 0.1}
          network.encoder: picture
          laplacian: {objective: rayleigh, dim: 8, minibatches: 2}
          evaluation: {episodes: 20, epsilon: 0}
        untrained: {<<: *in_a_room, laplacian: {control: whitened, dim: 8}}
      comparisons:
        Learned − untrained features: {of: "L:S-BP (learned)", minus: "L:S-BP (untrained)"}
      shapley_episodes: 1
    grid:
      seeds: [0, 1]
      settings: {preset: paper, steps: 3000, learning_starts: 1000, updates_per_step: 0.05}
      experiments:
        fixed:
          maps: [GridMaze-11]
          settings: {agent: uniform}
          variants: &objectives
            AGDO: {objective: agdo}
            ALLO: {objective: allo}
        online:
          maps: [GridRoom-4]
          variants: *objectives
        drift:
          maps: [GridRoom-4]
          variants:
            PPO 0.2 to 0.01: {agent: ppo}
            DQN: {agent: dqn}
        updates:
          maps: [GridRoom-4]
          variants:
            0.01 a step: {updates_per_step: 0.01}
            0.05 a step: {updates_per_step: 0.05}
        buffer:
          maps: [GridRoom-4]
          variants:
            1 episode: {buffer_episodes: 1}
            20 episodes: {buffer_episodes: 20}

  # Both papers at full size, beside untrained controls. Train `paper-pilot` first. docs/cluster.md
  # leads from there to Table 1, and says which comparison decides each claim.
  paper:
    pqn:
      envs: [amidar, asterix, battle_zone, bowling, breakout, double_dunk, enduro, frostbite,
             jamesbond, kangaroo, kung_fu_master, name_this_game, phoenix, pong, qbert, riverraid,
             seaquest, skiing, space_invaders, tennis, time_pilot, tutankham, video_pinball]
      seeds: [0, 1, 2, 3, 4]
      settings: &full {preset: paper, steps: 50_000_000, evaluation: {episodes: 100}}
      variants: &controls
        L control: {method: "L:S-BP", label: "L:S-BP (whitened)", laplacian.control: whitened}
        F control: {method: "F:S-BP", label: "F:S-BP (whitened)", laplacian.control: whitened}
        UNI control: {method: "F:SA-UNI", label: "F:SA-UNI (whitened)", laplacian.control: whitened}
      shapley_episodes: 100
      comparisons:
        "L:S-BP − random play": {of: "L:S-BP"}
        "L:S-BP − its control": {of: "L:S-BP", minus: "L:S-BP (whitened)"}
        Laplacian-only − the rest:
          of: ["L:S-BP", "L:SA-BP", "L:SA-UNI"]
          minus: ["PQN:S", "PQN:S-2x", "PQN:SA", "PQN:SA-2x", "F:S-BP", "F:SA-BP", "F:SA-UNI"]
        "F:S-BP − PQN:S": {of: "F:S-BP", minus: "PQN:S"}
        "F:S-BP − PQN:S-2x": {of: "F:S-BP", minus: "PQN:S-2x"}
        "F:S-BP − its control": {of: "F:S-BP", minus: "F:S-BP (whitened)"}
        State-actions − states:
          of: ["L:SA-BP", "PQN:SA", "PQN:SA-2x", "F:SA-BP"]
          minus: ["L:S-BP", "PQN:S", "PQN:S-2x", "F:S-BP"]
        "F:SA-UNI − PQN:SA": {of: "F:SA-UNI", minus: "PQN:SA"}
        "F:SA-UNI − PQN:SA-2x": {of: "F:SA-UNI", minus: "PQN:SA-2x"}
        "F:SA-UNI − its control": {of: "F:SA-UNI", minus: "F:SA-UNI (whitened)"}
    grid:
      seeds: [0, 1, 2, 3, 4]
      settings: &full_grid {preset: paper}
      experiments:
        fixed: &fixed
          maps: [GridRoom-1, GridMaze-11]
          settings: {agent: uniform}
          variants: *objectives
        online: &online
          maps: &maps [GridRoom-1, GridRoom-4, GridMaze-9, GridMaze-11]
          variants: *objectives
        drift: &drift
          maps: [GridRoom-1]
          variants:
            PPO 0.01: {ppo: {clip: [0.01, 0.01]}}
            PPO 0.2 to 0.01: {agent: ppo}
            VPG: {agent: vpg}
            DQN: {agent: dqn}
        updates: &updates
          maps: [GridRoom-1]
          variants:
            1 a step: {updates_per_step: 1}
            5 a step: {updates_per_step: 5}
            10 a step: {updates_per_step: 10}
            20 a step: {updates_per_step: 20}
        buffer: &buffer
          maps: [GridRoom-1]
          variants:
            1 episode: {buffer_episodes: 1}
            20 episodes: {buffer_episodes: 20}
            50 episodes: {buffer_episodes: 50}
            400 episodes: {buffer_episodes: 400}
    report: {resamples: 50_000, improvement_resamples: 1000}

  # One run of each column of `paper`, at its settings but with few steps. It shows whether the
  # Laplacian branches learn, and `laprl study paper --dry-run` takes its pace from here.
  paper-pilot:
    note: "A pilot: one seed, with a small share of the steps. It cannot rank methods."
    pqn:
      envs: [pong]
      seeds: [100]
      settings: {<<: *full, steps: 5_000_000}
      variants: *controls
      shapley_episodes: 10
    grid:
      seeds: [100]
      # As in `paper`, learning starts after a twentieth of the steps, so a step costs the same.
      settings: {<<: *full_grid, steps: 10_000, learning_starts: 500}
      experiments:
        fixed: {<<: *fixed, maps: [GridRoom-1]}
        online: {<<: *online, maps: [GridRoom-1]}
        drift: *drift
        updates: *updates
        buffer: *buffer

  # The ten methods on real Atari, at the smallest size at which they learn. It takes about four
  # hours of one core. Use precision float32 on a CPU without bfloat16 instructions.
  laptop:
    note: "100k steps is 0.2% of PQN's published budget."
    pqn:
      envs: [breakout, kung_fu_master]
      seeds: [0, 1, 2]
      settings: {preset: small, steps: 100_352, precision: bfloat16, evaluation: {max_steps: 5000}}
      variants:
        untrained: {method: "L:S-BP", laplacian: {control: untrained}}
      shapley_episodes: 5

  # Does the Laplacian recipe of the preset `paper` learn in its 12,207 updates? Play is random.
  recipe:
    note: "Each branch is first trained or whitened on random play, for 50M steps with ALLO."
    features:
      envs: ["minatar:asterix"]
      seeds: [0]
      settings:
        preset: paper
        network.padded: false
        evaluation.fresh_rollouts: 16
      variants:
        ALLO: {}
        whitened: {steps: 81_920, laplacian.control: whitened}
        Rayleigh, 122 updates:
          steps: 500_000
          laplacian: {objective: rayleigh, hops: 3, sources: all}

  # Each family's step size for `minatar`, on two games and a seed that it does not report.
  minatar-tuning:
    pqn:
      envs: ["minatar:breakout", "minatar:space_invaders"]
      methods: ["PQN:S", "L:S-BP", "F:S-BP"]
      seeds: [100]
      settings: &million
        steps: 1_024_000
        log_points: 10
        evaluation: {max_steps: 2600} # Freeway lasts 2,500 steps.
      sweep: {lr: [1.0e-3, 3.0e-3, 1.0e-2]}
      shapley_episodes: 0

  # The ten methods like for like, beside the whitened objective and the untrained control.
  # Its comparisons decide the verdicts in docs/results.md. To sharpen them, add seeds or the games
  # freeway and seaquest: a seed of one game takes about 45 minutes of one core.
  minatar:
    pqn:
      envs: ["minatar:asterix", "minatar:breakout", "minatar:space_invaders"]
      seeds: [0, 1]
      settings: {<<: *million, lr: 3.0e-3, evaluation: {max_steps: 5000}}
      variants:
        Rayleigh: {method: "L:S-BP", laplacian.objective: rayleigh}
        whitened: {method: "L:S-BP", laplacian.control: whitened}
        with whitened: {method: "F:S-BP", laplacian.control: whitened}
        # Do more features help a Laplacian-only agent? The preset has d = 128.
        d = 8: {method: "L:S-BP", laplacian.dim: 8}
        whitened, d = 8: {method: "L:S-BP", laplacian: {control: whitened, dim: 8}}
      shapley_episodes: 20
      comparisons:
        "L:S-BP − random play": {of: "L:S-BP"}
        "L: ALLO − control": {of: "L:S-BP", minus: "L:S-BP (whitened)"}
        "L: Rayleigh − control": {of: "L:S-BP (Rayleigh)", minus: "L:S-BP (whitened)"}
        "L:S-BP − PQN:S": {of: "L:S-BP", minus: "PQN:S"}
        Laplacian-only − the rest:
          of: ["L:S-BP", "L:SA-BP", "L:SA-UNI"]
          minus: ["PQN:S", "PQN:S-2x", "PQN:SA", "PQN:SA-2x", "F:S-BP", "F:SA-BP", "F:SA-UNI"]
        "d = 128 − d = 8": {of: "L:S-BP", minus: "L:S-BP (d = 8)"}
        "Control: d = 128 − d = 8": {of: "L:S-BP (whitened)", minus: "L:S-BP (whitened, d = 8)"}
        "F:S-BP − PQN:S": {of: "F:S-BP", minus: "PQN:S"}
        "F:S-BP − PQN:S-2x": {of: "F:S-BP", minus: "PQN:S-2x"}
        "F: ALLO − control": {of: "F:S-BP", minus: "F:S-BP (with whitened)"}
        State-actions − states:
          of: ["L:SA-BP", "PQN:SA", "PQN:SA-2x", "F:SA-BP"]
          minus: ["L:S-BP", "PQN:S", "PQN:S-2x", "F:S-BP"]
        "F:SA-UNI − PQN:SA": {of: "F:SA-UNI", minus: "PQN:SA"}
        "F:SA-UNI − PQN:SA-2x": {of: "F:SA-UNI", minus: "PQN:SA-2x"}

  # ALLO's best chance in a pictured room. The first author's later code has the barriers 0.5 and
  # 0.1, and clips the errors that the duals see at 0.1.
  allo-tuning:
    pqn:
      envs: ["grid:room-15x15-100"]
      methods: []
      seeds: [100]
      settings: &pictured
        steps: 256_000
        world: {pictures: true, episode_steps: 250, slip: 0.1}
        network.encoder: picture
        laplacian.dim: 16
        log_points: 10
        evaluation: {episodes: 100, envs: 100}
      variants:
        barrier 2: {method: "L:S-BP"}
        barrier 0.5, clipped: &clipped
          {method: "L:S-BP", laplacian.barrier: 0.5, laplacian.objective_options.error_clip: 0.1}
        barrier 0.1, clipped: {<<: *clipped, laplacian.barrier: 0.1}
      sweep: {laplacian.lr: [3.0e-4, 1.0e-3, 3.0e-3, 1.0e-2]}

  # Each column's step size for `distractors`, on maps and a seed that it does not report. The
  # distractors are fast, except where a column is meant for others or learns nothing among them.
  distractors-tuning:
    pqn:
      envs: ["grid:room-17x17-100", "grid:maze-15x15-100"]
      methods: []
      seeds: [100]
      settings: *pictured
      variants:
        PQN: &pqn {method: "PQN:S", label: PQN}
        raw: &raw {method: "PQN:S", label: "L, raw pixels", network.encoder: raw}
        Rayleigh: &l_rayleigh {method: "L:S-BP", label: "L, Rayleigh", laplacian.objective: rayleigh}
        Band: &l_band
          {method: "L:S-BP", label: "L, Band", laplacian.objective: band, world.distractors: slow}
        ALLO: &l_allo {method: "L:S-BP", label: "L, ALLO", laplacian.lr: 1.0e-2}
        control: &l_control
          {method: "L:S-BP", label: "L, control", laplacian.control: whitened, world.distractors: none}
        Fusion: &f_rayleigh {method: "F:S-BP", label: "F, Rayleigh", laplacian.objective: rayleigh}
        Fusion control: &f_control {method: "F:S-BP", label: "F, control", laplacian.control: whitened}
      sweep: {lr: [1.5e-3, 5.0e-3, 1.5e-2]}
      shapley_episodes: 0

  # When do learned features beat untrained ones? Each column has its best step size from
  # `distractors-tuning`. L is L:S-BP and F is F:S-BP, and a control is untrained and whitened.
  distractors:
    pqn:
      envs: ["grid:room-17x17-0", "grid:maze-15x15-0"]
      methods: []
      seeds: [0, 1, 2, 3, 4]
      settings: *pictured
      variants:
        PQN: {<<: *pqn, lr: 5.0e-3}
        Rayleigh: {<<: *l_rayleigh, lr: 5.0e-3}
        # This column was added to explain the first results in the maze, and was not tuned apart.
        settled:
          <<: *l_rayleigh
          label: "L, Rayleigh, settled"
          envs: ["grid:maze-15x15-0"]
          lr: 5.0e-3
          laplacian.settle: 0.4
        Band: {<<: *l_band, lr: 1.5e-2}
        ALLO: {<<: *l_allo, lr: 1.5e-2}
        control: {<<: *l_control, lr: 1.5e-2}
        raw: {<<: *raw, lr: 5.0e-3}
        Fusion: {<<: *f_rayleigh, lr: 1.5e-2}
        Fusion control: {<<: *f_control, lr: 1.5e-2}
      sweep: {world.distractors: [none, fast, slow]}
      shapley_episodes: 0
      comparisons:
        "None: Rayleigh − control":
          of: &plain_rayleigh "L, Rayleigh (world.distractors=none)"
          minus: "L, control (world.distractors=none)"
        "None: settled − online":
          {of: "L, Rayleigh, settled (world.distractors=none)", minus: *plain_rayleigh}
        "Fast: Rayleigh − control":
          of: &fast_rayleigh "L, Rayleigh (world.distractors=fast)"
          minus: &fast_control "L, control (world.distractors=fast)"
        "Fast: Rayleigh − raw pixels":
          {of: *fast_rayleigh, minus: "L, raw pixels (world.distractors=fast)"}
        "Fast: Rayleigh − PQN": {of: *fast_rayleigh, minus: &fast_pqn "PQN (world.distractors=fast)"}
        "Fast: settled − online":
          {of: "L, Rayleigh, settled (world.distractors=fast)", minus: *fast_rayleigh}
        "Fast: ALLO − control": {of: "L, ALLO (world.distractors=fast)", minus: *fast_control}
        "Fast: Fusion − its control":
          of: &fast_fusion "F, Rayleigh (world.distractors=fast)"
          minus: "F, control (world.distractors=fast)"
        "Fast: Fusion − PQN": {of: *fast_fusion, minus: *fast_pqn}
        "Slow: Rayleigh − control":
          of: &slow_features "L, Rayleigh (world.distractors=slow)"
          minus: &slow_control "L, control (world.distractors=slow)"
        "Slow − fast, for Rayleigh": {of: *slow_features, minus: *fast_rayleigh}
        "Slow: Band − control": {of: &slow_band "L, Band (world.distractors=slow)", minus: *slow_control}
        "Slow: Band − raw pixels": {of: *slow_band, minus: "L, raw pixels (world.distractors=slow)"}
        "Slow: Band − PQN": {of: *slow_band, minus: &slow_pqn "PQN (world.distractors=slow)"}
        "Slow: Fusion − PQN": {of: "F, Rayleigh (world.distractors=slow)", minus: *slow_pqn}

  # In the maze of `distractors`, Rayleigh's agent trails PQN among fast distractors. Do settling and
  # a longer budget close that gap? The step sizes are the same, and the mazes and seeds are new.
  distractors-mazes:
    pqn:
      envs: ["grid:maze-15x15-1", "grid:maze-15x15-2"]
      methods: []
      seeds: [5, 6, 7, 8, 9]
      settings: *pictured
      variants:
        PQN: {<<: *pqn, lr: 5.0e-3}
        Rayleigh: {<<: *l_rayleigh, lr: 5.0e-3}
        settled: {<<: *l_rayleigh, label: "L, Rayleigh, settled", lr: 5.0e-3, laplacian.settle: 0.4}
        control: {<<: *l_control, lr: 1.5e-2, world.distractors: fast}
      sweep: {steps: [256_000, 512_000]}
      comparisons:
        "256k: Rayleigh − control":
          {of: &short_rayleigh "L, Rayleigh (steps=256000)", minus: "L, control (steps=256000)"}
        "256k: Rayleigh − PQN": {of: *short_rayleigh, minus: PQN (steps=256000)}
        "256k: settled − online":
          {of: &short_settled "L, Rayleigh, settled (steps=256000)", minus: *short_rayleigh}
        "512k: Rayleigh − control":
          {of: &long_rayleigh "L, Rayleigh (steps=512000)", minus: "L, control (steps=512000)"}
        "512k: Rayleigh − PQN": {of: *long_rayleigh, minus: PQN (steps=512000)}
        "512k: settled − online":
          {of: &long_settled "L, Rayleigh, settled (steps=512000)", minus: *long_rayleigh}
        # These were added after the runs.
        "256k: settled − control": {of: *short_settled, minus: "L, control (steps=256000)"}
        "256k: settled − PQN": {of: *short_settled, minus: PQN (steps=256000)}
        "512k: settled − control": {of: *long_settled, minus: "L, control (steps=512000)"}
        "512k: settled − PQN": {of: *long_settled, minus: PQN (steps=512000)}

  # Each column's step size and epochs for `transfer`, on a maze and a seed that it does not report.
  # Run `make starts MAZE=maze-11x13-100` first.
  transfer-tuning:
    pqn:
      envs: ["grid:maze-11x13-100"]
      methods: []
      seeds: [101]
      settings: &new_goal
        <<: *pictured
        steps: 102_400
        epsilon_final: 0.5
        q_lambda: 0.3
        log_points: 1
      variants:
        features: &on_features
          method: "L:S-BP"
          label: Frozen features
          laplacian: {objective: rayleigh, freeze: true}
          init.run: results/gallery/maze-11x13-100-features
        control: &on_control
          method: "L:S-BP"
          label: Frozen control
          laplacian: {control: whitened, pretrain_steps: 20_480, freeze: true}
        scratch: {method: "PQN:S", label: From scratch}
        encoder:
          method: "PQN:S"
          label: TD encoder
          init: {run: results/gallery/maze-11x13-100-agent, part: td}
        agent: {method: "PQN:S", label: TD agent, init.run: results/gallery/maze-11x13-100-agent}
      sweep: {lr: [1.5e-3, 5.0e-3, 1.5e-2], epochs: [4, 16]}

  # Do features that were learned once, without reward, speed up new goals? Each seed has its own
  # goal, and each column its best settings from `transfer-tuning`. `make starts` made the two runs
  # in results/gallery.
  transfer:
    pqn:
      envs: ["grid:maze-11x13-0"]
      methods: []
      seeds: [0, 1, 2, 3, 4]
      settings: {<<: *new_goal, epochs: 16}
      variants:
        features: {<<: *on_features, lr: 1.5e-2, init.run: results/gallery/maze-11x13-0-features}
        control: {<<: *on_control, lr: 5.0e-3, epochs: 4}
        scratch: {method: "PQN:S", label: From scratch, lr: 1.5e-3}
        encoder:
          method: "PQN:S"
          label: TD encoder
          lr: 1.5e-3
          init: {run: results/gallery/maze-11x13-0-agent, part: td}
      sweep: {steps: [12_800, 25_600, 51_200, 102_400]}
      comparisons:
        "Features − scratch, at 51k steps":
          {of: &at_51k Frozen features (steps=51200), minus: From scratch (steps=51200)}
        "Features − TD encoder, at 51k steps": {of: *at_51k, minus: TD encoder (steps=51200)}
        "Features − control, at 51k steps": {of: *at_51k, minus: Frozen control (steps=51200)}

  # Laplacian-only agents on real Atari. "Online" features learn for the whole run, as in Vijayan et
  # al. The other learned ones settle at 40% of it. The step sizes are the preset's.
  atari:
    pqn:
      envs: [pong, breakout, kung_fu_master]
      methods: ["PQN:S"]
      seeds: [0, 1, 2]
      settings: &atari_settings
        steps: 1_024_000
        rollout_steps: 32
        epsilon_final: 0.01
        epsilon_fraction: 0.3
        log_points: 25
      variants: &atari_variants
        ALLO, online: {method: "L:S-BP"}
        ALLO, settled: &settled {method: "L:S-BP", laplacian.settle: 0.4}
        Rayleigh, settled: {<<: *settled, laplacian.objective: rayleigh}
        Band, settled: {<<: *settled, laplacian.objective: band}
        control: &atari_control
          {method: "L:S-BP", laplacian: {control: whitened, pretrain_steps: 51_200, freeze: true}}
      comparisons:
        "ALLO, online − random play": {of: &allo_online "L:S-BP (ALLO, online)"}
        "ALLO, online − PQN:S": {of: *allo_online, minus: "PQN:S"}
        "ALLO, online − control": {of: *allo_online, minus: &frozen_control "L:S-BP (control)"}
        "ALLO: settled − online": {of: "L:S-BP (ALLO, settled)", minus: *allo_online}
        "ALLO, settled − control": {of: "L:S-BP (ALLO, settled)", minus: *frozen_control}
        "Rayleigh − control": {of: "L:S-BP (Rayleigh, settled)", minus: *frozen_control}
        "Band − control": {of: "L:S-BP (Band, settled)", minus: *frozen_control}

  # Would another step size change what `atari` finds? Every column gets the preset's, and one on
  # either side of it, with half the budget, in a game and a seed that `atari` does not report.
  atari-tuning:
    pqn:
      envs: [ms_pacman]
      methods: ["PQN:S"]
      seeds: [100]
      settings: {<<: *atari_settings, steps: 512_000, evaluation: {episodes: 30, envs: 30}}
      variants: *atari_variants
      sweep: {lr: [1.3e-4, 4.0e-4, 1.2e-3]}

  # Do learned features beat their control once every agent is tuned? This is `atari-tuning` with
  # new seeds. Each column has the step size that scored best there, over its 80 measured games.
  atari-tuned:
    pqn:
      envs: [ms_pacman]
      methods: []
      seeds: [0, 1, 2, 3, 4]
      settings: {<<: *atari_settings, steps: 512_000, lr: 1.2e-3, evaluation: {episodes: 30, envs: 30}}
      variants:
        <<: *atari_variants
        ALLO, settled: {<<: *settled, lr: 4.0e-4}
      comparisons:
        "ALLO, online − control": {of: *allo_online, minus: *frozen_control}
        "ALLO, settled − control": {of: "L:S-BP (ALLO, settled)", minus: *frozen_control}
        "Rayleigh − control": {of: "L:S-BP (Rayleigh, settled)", minus: *frozen_control}
        "Band − control": {of: "L:S-BP (Band, settled)", minus: *frozen_control}

  # Do the agents master Pong, and do their controls? As in Vijayan et al., Fusion's Laplacian branch
  # is as wide as its TD branch.
  pong:
    note: "One seed: this shows which agents learn, and cannot rank them."
    pqn:
      envs: [pong]
      methods: ["PQN:S", "F:SA-UNI"]
      seeds: [0]
      settings: &wide_fusion
        steps: 2_000_000
        rollout_steps: 32
        epsilon_final: 0.01
        laplacian: {dim: 512, minibatches: 1}
      variants:
        ALLO: {method: "L:S-BP", laplacian.dim: 256}
        control: {<<: *atari_control, laplacian.dim: 256}
        with control: &with_control {method: "F:SA-UNI", laplacian.control: whitened}
      shapley_episodes: 5

  # Does a Laplacian-only agent reach 18 points in Pong if it is given longer? These are two
  # agents of `pong`, with a larger budget and more evaluation games.
  pong-long:
    note: "One seed: this shows how far the agents get, and cannot rank them."
    pqn:
      envs: [pong]
      methods: []
      seeds: [0]
      settings:
        steps: 5_000_000
        rollout_steps: 32
        epsilon_final: 0.01
        evaluation.episodes: 50
      variants:
        ALLO: {method: "L:S-BP"}
        control: *atari_control

  # Does Fusion rely more on its Laplacian branch than on its TD branch in these three games, and
  # more than it would on an untrained one? The mean absolute Shapley values decide.
  fusion:
    note: "One seed, with 0.6% of the published steps."
    pqn:
      envs: [skiing, tutankham, bowling]
      methods: ["F:SA-UNI"]
      seeds: [0]
      settings:
        <<: *wide_fusion
        steps: 307_200
        log_points: 25
        evaluation: {episodes: 5, max_steps: 5000}
      variants: {with control: *with_control}
      shapley_episodes: 5

  # The worked example of docs/own-ideas.md. Its weight is a first guess, and nothing is tuned.
  auxiliary:
    pqn:
      envs: ["minatar:breakout"]
      methods: ["PQN:S"]
      seeds: [0, 1, 2, 3, 4]
      settings: {steps: 512_000, log_points: 25, evaluation: {max_steps: 5000}}
      variants:
        aux: {method: "PQN:S", label: Aux, notebook: notebooks/auxiliary_loss.ipynb, extra.weight: 0.1}
      comparisons:
        "Aux − PQN:S": {of: Aux, minus: "PQN:S"}

  # Is it worth back-propagating through fewer frames? Each stride has about the same CPU time. The
  # step sizes are the best of three at a stride of 1, on maze-11x13-100 with seed 100.
  stride:
    pqn:
      envs: ["grid:maze-11x13-0"]
      methods: []
      seeds: [0, 1, 2, 3, 4]
      settings:
        world: {pictures: true, slip: 0, goal: false}
        num_envs: 128
        rollout_steps: 8
        epochs: 1
        minibatches: 1
        epsilon_final: 1
        log_points: 1
        laplacian: {dim: 8, minibatches: 1}
        evaluation: {episodes: 5, max_steps: 250, fresh_rollouts: 1}
      variants:
        ALLO, 1: &stride_allo {method: "L:S-BP", steps: 204_800, laplacian.lr: 3.0e-3}
        ALLO, 2: {<<: *stride_allo, steps: 262_144, laplacian.stride: 2}
        ALLO, 4: {<<: *stride_allo, steps: 307_200, laplacian.stride: 4}
        Rayleigh, 1: &stride_rayleigh
          {method: "L:S-BP", steps: 204_800, laplacian.lr: 1.0e-2, laplacian.objective: rayleigh}
        Rayleigh, 2: {<<: *stride_rayleigh, steps: 262_144, laplacian.stride: 2}
        Rayleigh, 4: {<<: *stride_rayleigh, steps: 307_200, laplacian.stride: 4}

  # The defaults for classic control.
  cartpole:
    pqn:
      envs: [CartPole-v1, FrozenLake-v1]
      methods: ["PQN:S", "F:SA-UNI"]
      seeds: [0, 1, 2]
      settings: {evaluation: {episodes: 500, envs: 100}}
      shapley_episodes: 0

  # Ahmed et al. by their protocol, with a hundredth of their updates: Figures 1 to 5a.
  reduced:
    note: &hundredth "The authors' protocol with a hundredth of their updates."
    grid:
      seeds: [0, 1, 2, 3, 4]
      settings: &reduced {preset: paper, updates_per_step: 0.05}
      experiments:
        fixed: *fixed
        online: *online
        drift: *drift

  # The same for Figures 5b and 5c: the encoder's updates and its buffer.
  encoder:
    note: *hundredth
    grid:
      seeds: [0, 1, 2, 3, 4]
      settings: *reduced
      experiments:
        updates:
          maps: [GridRoom-1]
          variants:
            0.01 a step: {updates_per_step: 0.01}
            0.05 a step: {updates_per_step: 0.05}
            0.1 a step: {updates_per_step: 0.1}
            0.2 a step: {updates_per_step: 0.2}
        buffer: *buffer

  # The accuracy of the `fast` preset on the four maps.
  fast:
    grid:
      seeds: [0, 1, 2, 3, 4]
      settings: {preset: fast}
      experiments:
        fixed:
          maps: *maps
          variants: {AGDO: {agent: uniform}}
        online:
          maps: *maps
          variants: {AGDO: {agent: ppo}}

  # The same on maps that `fast` was not tuned on.
  generated:
    grid:
      seeds: [0]
      settings: {preset: fast}
      experiments:
        online:
          maps: [room-11x15-0, room-11x15-1, room-11x15-2, room-11x15-3, room-11x15-4,
                 room-11x15-5, room-11x15-6, room-11x15-7, room-11x15-8, room-11x15-9]
          variants: {AGDO: {agent: ppo}}

  # Each objective's step size for `pixels`, on a game, maps and a seed that it does not report.
  pixels-tuning:
    reports: [pixels]
    features:
      envs: [boxing]
      seeds: [100]
      settings: &random_play
        steps: 76_800
        laplacian: {dim: 32, minibatches: 2}
        evaluation: {fresh_rollouts: 0, held_out_steps: 10_000}
      variants:
        ALLO: {laplacian: {objective: allo}}
        AGDO: {laplacian: {objective: agdo}}
        Rayleigh: {laplacian: {objective: rayleigh}}
      sweep: {laplacian.lr: [1.5e-4, 5.0e-4, 1.5e-3, 5.0e-3]}
    grid:
      seeds: [100]
      settings: {preset: pixels, dim: 8, log_points: 1}
      experiments:
        tuning:
          maps: [maze-11x13-100]
          variants:
            ALLO: {objective: allo}
            AGDO: {objective: agdo}
            Rayleigh: {objective: rayleigh}
          sweep: {encoder.lr: [3.0e-4, 1.0e-3, 3.0e-3, 1.0e-2, 3.0e-2]}

  # Are features learned from pictures better than untrained ones? Each objective has its best
  # step size from `pixels-tuning`.
  pixels:
    reports: [pixels]
    features:
      envs: [breakout, pong]
      seeds: [0, 1, 2]
      settings: *random_play
      variants:
        Rayleigh: {laplacian: {objective: rayleigh, lr: 1.5e-3}}
        ALLO: {laplacian: {objective: allo, lr: 5.0e-4}}
        AGDO: {laplacian: {objective: agdo, lr: 1.5e-3}}
        wide: {steps: 512, laplacian: {control: wide, wide_steps: 76_800}}
        # These two need only enough frames for the encoder's centre and the whitening to settle.
        whitened: {steps: 7680, laplacian.control: whitened}
        untrained: {steps: 7680, laplacian.control: untrained}
    grid:
      seeds: [0, 1, 2, 3, 4]
      settings: {preset: pixels}
      experiments:
        named:
          maps: *maps
          variants: &from_pictures
            Rayleigh: {objective: rayleigh, encoder.lr: 1.0e-2}
            ALLO: {objective: allo, encoder.lr: 1.0e-3}
            AGDO: {objective: agdo, encoder.lr: 1.0e-3}
            wide: {control: wide, log_points: 1}
            whitened: {control: whitened, log_points: 1}
            untrained: {control: untrained, log_points: 1}
        generated:
          maps: [maze-11x13-0, maze-11x13-1, maze-11x13-2, maze-11x13-3, maze-11x13-4,
                 maze-11x13-5, maze-11x13-6, maze-11x13-7, maze-11x13-8, maze-11x13-9]
          seeds: [0]
          settings: {dim: 8}
          variants: *from_pictures

  # Do the Laplacian branches of PQN approach the eigenvectors that they aim for?
  # Each variant changes one thing, in F:SA-UNI unless it names a method.
  bridge:
    pqn:
      envs: ["grid:GridRoom-4"]
      methods: ["PQN:S", "L:S-BP", "L:SA-BP", "L:SA-UNI", "F:S-BP", "F:SA-BP", "F:SA-UNI"]
      seeds: [0, 1, 2]
      settings: {world: {episode_steps: 250}}
      variants:
        AGDO: {laplacian: {objective: agdo}}
        Appendix D.2: {laplacian: {form: mean_distance}}
        stabilised weights: {laplacian: {clip: 4, self_normalise: true}}
        frozen random: {laplacian: {freeze: true}}
        always random: {epsilon_final: 1} # no drift: what this budget allows
        always random S: {method: "F:S-BP", epsilon_final: 1}
        frozen random L: {method: "L:SA-UNI", laplacian: {freeze: true}}
        pretrained L: {method: "L:SA-UNI", laplacian: {pretrain_steps: 256_000, freeze: true}}
        d = 4: {method: "L:SA-UNI", laplacian: {dim: 4}}
        d = 32: {method: "L:SA-UNI", laplacian: {dim: 32}}
      shapley_episodes: 0
