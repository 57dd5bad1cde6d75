// REINFORCE (Williams, 1992): one gradient step on the whole episodes of a rollout.
#include "learner.h"
#include "losses.h"

namespace agent {

Update Learner::reinforce(const Rollout& rollout, const std::vector<Transition>& transitions) {
  // An episode that a failure or the end of the run cut short has no true returns.
  std::vector<Transition> whole;
  std::int64_t episodes = 0;
  for (auto start = transitions.begin(), each = start; each != transitions.end(); ++each) {
    if (each->ended) whole.insert(whole.end(), start, each + 1), ++episodes;
    if (each->cut) start = each + 1;
  }
  if (episodes == 0) return {};

  const std::vector<double> returns = discounted_sums(rewards(whole), whole, settings_.gamma);
  const Choices chosen = rollout.choices(whole, policy_.device);
  const Tensors observations = policy_.prepare(rollout.observations.gather(rows_of(whole)));
  const Tensor outputs = policy_.outputs(policy_.features(observations), chosen.dropout);
  const Tensor logits = mask_logits(outputs, chosen.masks);
  const Tensor loss = reinforce_loss(policy_.head.score(logits, chosen.actions, chosen.epsilons),
                                     tensor(returns), episodes);
  const Tensor entropy = policy_.head.entropy(logits);
  (loss - settings_.entropy_coef * entropy.sum() / episodes).backward();
  step();
  return {{{"policy_loss", loss.item<double>()}, {"entropy", entropy.mean().item<double>()}},
          to_vector(outputs),
          returns};
}

}  // namespace agent
