"""PPO and REINFORCE: from a rollout to a change of the policy's weights."""
