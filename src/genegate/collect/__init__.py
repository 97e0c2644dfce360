"""Playing a policy: rollouts and whole episodes, in workers or beside the learner."""
