# The study that `dvc repro` trains and reports. docs/settings.md lists every setting.
study: quick

# Where runs go. docs/scale.md describes Slurm.
executor:
  kind: local # or slurm
  workers: null # null: one a core, or runs_per_gpu on each GPU
  runs_per_gpu: 1
  slurm:
    partition: null
    account: null
    gpus: 1
    cpus: 8
    minutes: 720
    setup: [] # shell lines, such as "module load cuda"

studies:
  # Both papers' whole experiments, far too short to learn from.
  quick:
    note: "Quick study: a check of the pipeline, too short to rank methods."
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

  # Both papers at full size. See `laprl study paper --dry-run` before you start it.
  paper:
    pqn:
      envs: [amidar, asterix, battle_zone, bowling, breakout, double_dunk, enduro, frostbite,
             jamesbond, kangaroo, kung_fu_master, name_this_game, phoenix, pong, qbert, riverraid,
             seaquest, skiing, space_invaders, tennis, time_pilot, tutankham, video_pinball]
      seeds: [0, 1, 2, 3, 4]
      settings: {preset: paper, steps: 50_000_000, evaluation: {episodes: 100}}
      shapley_episodes: 100
    grid:
      seeds: [0, 1, 2, 3, 4]
      settings: {preset: paper}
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
        updates:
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

  # The ten methods at the smallest size at which they learn. As in `pong`, use precision float32
  # on a CPU without bfloat16 instructions.
  laptop:
    note: "100k steps is 0.2% of PQN's published budget."
    pqn:
      envs: [breakout, kung_fu_master]
      seeds: [0, 1, 2]
      settings: {preset: small, steps: 100_352, precision: bfloat16, evaluation: {max_steps: 5000}}
      variants:
        # The weights stay put while the encoder's centre moves. `freeze` would hold that, too.
        untrained: {method: "L:S-BP", laplacian: {lr: 1.0e-30}}
      shapley_episodes: 5

  # Do a TD agent and a Fusion agent learn at all?
  breakout:
    note: "One seed: this shows that both agents learn, and cannot rank them."
    pqn:
      envs: [breakout]
      methods: ["PQN:S", "F:SA-UNI"]
      seeds: [1]
      settings: {preset: small, steps: 200_000, evaluation: {max_steps: 2000}}
      shapley_episodes: 5

  # Do they master a game? Use precision float32 on a CPU without bfloat16 instructions.
  pong:
    note: "One seed: this shows that both agents learn, and cannot rank them."
    pqn:
      envs: [pong]
      methods: ["PQN:S", "F:SA-UNI"]
      seeds: [0]
      settings:
        preset: small
        steps: 2_000_000
        rollout_steps: 32
        epsilon_final: 0.01
        precision: bfloat16
      shapley_episodes: 5

  # The defaults for classic control.
  cartpole:
    pqn:
      envs: [CartPole-v1]
      methods: ["PQN:S", "F:SA-UNI"]
      seeds: [0, 1, 2]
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

  # Do the Laplacian branches of PQN approach the eigenvectors that they aim for?
  # Each variant changes one thing, in F:SA-UNI unless it names a method.
  bridge:
    pqn:
      envs: ["grid:GridRoom-4"]
      seeds: [0, 1, 2, 3, 4]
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
