"""The Q-network: a torso and a head.

Tensor shapes: B batch, A actions, K atoms per action, T steps, N environments.
"""
