study: old
studies:
  old:
    pqn:
      envs: [CartPole-v1]
      methods: ["F:SA-UNI"]
      seeds: [0, 1]
      settings:
        steps: 20480
        network: {width: 8}
        laplacian: {dim: 4}
        log_points: 20
        evaluation: {episodes: 2, fresh_rollouts: 1}
      shapley_episodes: 1
    grid:
      seeds: [0, 1]
      settings: {preset: paper, steps: 20000, learning_starts: 500, updates_per_step: 0.02, dim: 4, encoder: {hidden: [16]}, ppo: {hidden: [8]}}
      experiments: {online: {maps: [GridMaze-9], variants: {ALLO: {objective: allo}}}}
    report: {resamples: 100, improvement_resamples: 100}
