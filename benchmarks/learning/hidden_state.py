"""Tasks that need a memory. Importing this registers them, for genegate and for its peers."""

import gymnasium
from gymnasium.wrappers import TransformObservation


def _keeping(name, columns):
    def build():
        env = gymnasium.make(name)
        space = env.observation_space
        kept = gymnasium.spaces.Box(space.low[columns], space.high[columns])
        return TransformObservation(env, lambda observation: observation[columns], kept)

    return build


def _memory_s7():
    """MiniGrid-MemoryS7-v0, step for step, but each of its few views is drawn only once.

    Drawing is most of that task's time. Nothing in its grid moves, so a view follows from the
    agent's pose and from which objects were placed.
    """
    env = gymnasium.make("minigrid:MiniGrid-MemoryS7-v0")
    world, views = env.unwrapped, {}
    draw = world.gen_obs

    def view():
        objects = world.grid.get(1, 2).type, world.grid.get(5, 1).type
        key = *world.agent_pos, world.agent_dir, *objects
        if key not in views:
            views[key] = draw()
        return dict(views[key])

    world.gen_obs = view
    return env


gymnasium.register("CartPoleNoVelocity-v1", _keeping("CartPole-v1", [0, 2]))
gymnasium.register("PendulumNoVelocity-v1", _keeping("Pendulum-v1", [0, 1]))
gymnasium.register("MemoryS7-v0", _memory_s7)
