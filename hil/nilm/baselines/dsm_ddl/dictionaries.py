"""Three-layer dictionaries by split Bregman (equations 14 to 21). The first axis counts super-states.

Equation 14's three squares have the weights 1, 1 and -1, so they add up to ‖T - D₁D₂D₃Z‖² and a constant,
where T = Kᵢ + mean(K_c) - Kⱼ. Every update here is derived from that form; plain DDL has T = Kᵢ.
"""

import numpy as np

from hil.messages import Floats

PENALTY = 0.05
"""The paper's λ. Its μ₁ and μ₂ are 1."""
_MOST_ITERATIONS = 50
_MOST_IDLE_ROUNDS = 5


def _transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)


def pursue(dictionary: Floats, samples: Floats, sparsity: int, penalty: float = 0.0) -> Floats:
    """Orthogonal matching pursuit: for each column of `samples`, a code of at most `sparsity` atoms."""
    gram = _transposed(dictionary) @ dictionary
    match = _transposed(dictionary) @ samples
    squares = np.maximum(np.diagonal(gram, axis1=-1, axis2=-2), np.finfo(float).tiny)[..., None]
    atoms = np.arange(gram.shape[-1])[:, None]
    chosen = (match**2 / squares).argmax(axis=-2, keepdims=True) == atoms
    code: Floats = chosen * np.sign(match) * np.maximum(np.abs(match) - penalty / 2, 0) / squares
    for _ in range(sparsity - 1):
        left = match - gram @ code
        chosen |= np.where(chosen, -1, left**2 / squares).argmax(axis=-2, keepdims=True) == atoms
        mask = _transposed(chosen)[..., None]
        inverse = np.linalg.pinv(gram[..., None, :, :] * mask * _transposed(mask), hermitian=True)
        fitted = inverse @ _transposed(match)[..., None]
        shrunk = fitted - penalty / 2 * inverse @ np.sign(fitted * mask)
        code = _transposed((shrunk * mask)[..., 0])
    return code


def reconstruction_errors(dictionary: Floats, samples: Floats, sparsity: int) -> Floats:
    residual = samples - dictionary @ pursue(dictionary, samples, sparsity, PENALTY)
    errors: Floats = (residual**2).sum(axis=(-1, -2))
    return errors


def fit_layer(layer: Floats, code: Floats, wanted: Floats) -> Floats:
    """Sub-problems 1, 3 and 5: the D nearest to `layer` that minimises ‖wanted - D code‖²."""
    return layer + (wanted - layer @ code) @ np.linalg.pinv(code, rcond=1e-8)


def fit_code(layer: Floats, wanted: Floats, below: Floats) -> Floats:
    """Sub-problems 2 and 4: the Y that minimises ‖wanted - layer Y‖² + ‖Y - below‖²."""
    gram = _transposed(layer) @ layer + np.eye(layer.shape[-1])
    return np.linalg.solve(gram, _transposed(layer) @ wanted + below).astype(np.float64)


def learn(samples: Floats, target: Floats, sparsity: int) -> Floats:
    """D₁D₂D₃ for each super-state. D₁ starts as its own `samples`, and the other layers as unit matrices."""
    d1 = samples / np.linalg.norm(samples, axis=1, keepdims=True)
    d2 = d3 = np.tile(np.eye(samples.shape[2]), (len(samples), 1, 1))
    y1 = y2 = z = pursue(d1, samples, sparsity)
    b1 = b2 = np.zeros_like(z)
    best: Floats = d1.copy()
    least = ((target - d1 @ z) ** 2).sum(axis=(1, 2))
    active, idle = np.arange(len(samples)), np.zeros(len(samples))
    for _ in range(_MOST_ITERATIONS):
        d1 = fit_layer(d1, y1, target)
        y1 = fit_code(d1, target, d2 @ y2 + b1)
        d2 = fit_layer(d2, y2, y1 - b1)
        y2 = fit_code(d2, y1 - b1, d3 @ z + b2)
        d3 = fit_layer(d3, z, y2 - b2)
        z = pursue(d3, y2 - b2, sparsity, PENALTY)
        b1, b2 = b1 + d2 @ y2 - y1, b2 + d3 @ z - y2

        product = d1 @ d2 @ d3
        error = ((target - product @ z) ** 2).sum(axis=(1, 2))
        better = error < least
        best[active[better]] = product[better]
        least, idle = np.minimum(error, least), np.where(better, 0, idle + 1)
        going = idle < _MOST_IDLE_ROUNDS
        if not going.any():
            break
        d1, d2, d3, y1, y2, z, b1, b2, target, least, idle = (
            each[going] for each in (d1, d2, d3, y1, y2, z, b1, b2, target, least, idle)
        )
        active = active[going]
    return best


def lift(features: Floats, height: float) -> Floats:
    """Adds a constant to each feature vector. A code scales freely, so 100 W would otherwise rebuild 2 kW."""
    return np.concatenate([features, np.full((*features.shape[:-1], 1), height)], axis=-1)
