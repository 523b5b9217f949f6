"""Metrics of how evenly a mixture of experts uses its experts."""

import numpy as np


def balance_metrics(use: np.ndarray) -> dict[str, float]:
    """`use` is (2, layers, experts): how often each expert was chosen, and the router's total probability for it.

    The balance loss is that of Switch Transformers (Fedus et al. 2022, eq. 4) without its coefficient, averaged over
    layers: experts × Σ (an expert's share of the choices × its mean probability). It is 1 where the load is even.
    """
    experts = use.shape[2]
    load, probability = use / use.sum(axis=2, keepdims=True)
    return {
        "moe/balance_loss": float(experts * (load * probability).sum(axis=1).mean()),
        "moe/max_load": float(experts * load.max(axis=1).mean()),
        "moe/unused_experts": float((load == 0).mean()),
    }
