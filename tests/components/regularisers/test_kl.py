import dataclasses
import math

import pytest
import torch

from components.regularisers.kl import K2, K3, KlPenalty
from components.types.needs import Need
from tests.tokens import stats

POLICY, REFERENCE = torch.tensor([0.5, 0.3, 0.2]), torch.tensor([0.25, 0.25, 0.5])


def penalty(estimator, logprobs, reference):
    return KlPenalty(0.1, estimator)(
        dataclasses.replace(stats(logprobs, measured={Need.REFERENCE: reference}), logprobs=logprobs)
    )


@pytest.mark.parametrize(
    ("estimator", "expected"),
    # d = ln 2: k2 = 0.4805 / 2, and k3 = 1/2 + 0.6931 - 1
    [(K2(), 0.24023), (K3(), 0.19315), (K3(cap=0.2), 0.19315), (K3(cap=0.1), 0.1)],
)
def test_twice_as_likely_as_under_the_reference(estimator, expected):
    term = penalty(estimator, torch.tensor([math.log(0.5)]), torch.tensor([math.log(0.25)]))
    assert term.metrics["policy/kl"].item() == pytest.approx(expected, abs=1e-5)
    assert term.values.item() == pytest.approx(0.1 * expected, abs=1e-6)


def test_k3_is_unbiased():
    estimates = penalty(K3(), POLICY.log(), REFERENCE.log()).metrics["policy/kl"]
    assert (POLICY * estimates).sum() == pytest.approx((POLICY * (POLICY / REFERENCE).log()).sum())


def test_k2_has_the_gradient_of_the_kl():
    logits = POLICY.log().requires_grad_()
    logprobs = logits.log_softmax(0)
    sampled = (POLICY * penalty(K2(), logprobs, REFERENCE.log()).metrics["policy/kl"]).sum()
    exact = (logprobs.exp() * (logprobs - REFERENCE.log())).sum()
    torch.testing.assert_close(*(torch.autograd.grad(kl, logits, retain_graph=True) for kl in (sampled, exact)))


def test_a_token_that_the_policy_has_given_up_stays_finite():
    assert penalty(K3(), torch.tensor([-500.0]), torch.tensor([-1.0])).values.isfinite().all()
