"""Train a controller for the greenhouse, export it, and run the export with NumPy alone.

python examples/train_and_ship.py
"""

import runpy

from greenhouse import Greenhouse

import genegate

run = genegate.train(Greenhouse, steps=200_000, progress=True)
print(f"trained: {run.score:.1f}")
genegate.export(run.policy, onnx="controller.onnx", numpy="controller.py")

act = runpy.run_path("controller.py")["act"]  # elsewhere: from controller import act
env, total, over = Greenhouse(), 0.0, False
observation, _ = env.reset(seed=1)
while not over:
    observation, reward, _, over, _ = env.step(act(observation, env.action_masks()))
    total += reward
print(f"exported: {total:.1f}")
