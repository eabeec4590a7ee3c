"""The data types that the engine's packages share: frames, samples, poses, trials and rubrics."""
