"""REINFORCE on CartPole. Under PBT a trial may go on from another's weights, with new values."""

import torch

from hpod.torch import Optimizer, get_environment


def play(environment, policy, discount):
    """One episode's log-probabilities, entropies and discounted returns."""
    observation, _ = environment.reset(seed=int(torch.randint(2**31, ())))
    observations, actions, rewards, over = [], [], [], False
    while not over:
        observations.append(torch.as_tensor(observation))
        with torch.no_grad():
            actions.append(torch.multinomial(policy(observations[-1]).softmax(0), 1)[0])
        observation, reward, fell, timed_out, _ = environment.step(actions[-1].item())
        rewards.append(reward)
        over = fell or timed_out
    for index in reversed(range(len(rewards) - 1)):
        rewards[index] += discount * rewards[index + 1]
    choice = torch.distributions.Categorical(logits=policy(torch.stack(observations)))
    return choice.log_prob(torch.stack(actions)), choice.entropy(), torch.tensor(rewards)


def train(config, trial):
    environment = get_environment("gymnasium")("CartPole-v1", max_episode_steps=200)
    policy = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    optimizer = Optimizer("adam", weight_decay=0).init(policy, lr=config["lr"])
    counts = {"timesteps": 0}
    trial.track(policy=policy, optimizer=optimizer, counts=counts)

    for _ in trial.steps():
        episodes = [play(environment, policy, config["discount"]) for _ in range(config["episodes"])]
        log_probabilities, entropies, returns = map(torch.cat, zip(*episodes, strict=True))
        advantages = (returns - returns.mean()) / (returns.std() + 1e-8)
        optimizer.zero_grad()
        optimizer.backward(-(log_probabilities * advantages + config["entropy"] * entropies).mean())
        optimizer.step()
        counts["timesteps"] += len(returns)
        trial.report(
            reward=len(returns) / len(episodes),
            timesteps_total=counts["timesteps"],
            lr=optimizer.param_groups[0]["lr"],
        )
