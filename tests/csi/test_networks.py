"""Each of CMANet's equations, and the baselines' inputs, against plain NumPy."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from cellfix.csi.channels import as_pairs
from cellfix.csi.model import Scaling
from cellfix.csi.networks import NETWORKS, network_class
from cellfix.site.stations import Site

torch = pytest.importorskip("torch", reason="needs the train extra")
from cellfix.csi.networks.cumulative import by_subcarrier, space_domain_format, weighted_loss  # noqa: E402

SCALING = Scaling(amplitude=2.0, centre_m=(10, 20, 3), spread_m=(50, 60, 7))
L, ROWS, COLUMNS, N = 3, 2, 3, 8
M = ROWS * COLUMNS


def build(name, shape=(L, ROWS, COLUMNS, N), **options):
    stations, rows, columns, subcarriers = shape
    site = Site(
        carrier_hz=3.5e9,
        bandwidth_hz=20e6,
        subcarriers=subcarriers,
        array={"rows": rows, "columns": columns},
        stations=[{"name": str(number)} for number in range(stations)],
    )
    torch.manual_seed(0)
    kind = network_class(name)
    return kind(site, SCALING, kind.Options(**options)).eval().requires_grad_(False)


def weights(module):
    return {name: value.numpy().astype(float) for name, value in module.state_dict().items()}


def random(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def pairs(csi):
    return torch.from_numpy(as_pairs(csi))


CSI = random(2, L, M, 2 * N).view(np.complex64)


def attention(network, tokens, heads):
    query, key, value = np.split(tokens @ weights(network)["query_key_value.weight"].T, 3, axis=1)
    each = zip(*(np.split(part, heads, axis=1) for part in (query, key, value)), strict=True)
    mixed = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) @ v for q, k, v in each])
    return mixed @ weights(network)["output.weight"].T


def test_equations_7_and_8_interleave_and_flatten():
    h1 = np.empty((L, 2 * M, N))
    h1[:, 0::2], h1[:, 1::2] = CSI[1].real, CSI[1].imag
    np.testing.assert_array_equal(space_domain_format(pairs(CSI))[1], h1.reshape(L, 2 * M * N))


@pytest.mark.parametrize(("width", "residual"), [("full", False), (6, True)])
def test_equation_9_weighs_attention_by_normalised_gain(width, residual):
    options = {"attention_width": width, "heads": 2, "residual": residual}
    masked, plain = build("cmanet", **options), build("self-attention", **options)
    masked.gain_norm.reset_parameters()
    h2 = random(L, 2 * M * N) * np.float32([[0.5], [1], [3]])
    gain = np.linalg.norm(h2, axis=1)
    attended = attention(masked, h2, heads=2) + residual * h2
    expected = ((gain - gain.mean()) / gain.std())[:, None] * attended
    np.testing.assert_allclose(masked.encode(torch.from_numpy(h2[None]))[0], expected, atol=1e-4)
    np.testing.assert_allclose(plain.encode(torch.from_numpy(h2[None]))[0], attended, atol=1e-4)


def test_equation_10_makes_subcarriers_the_sequence():
    h3 = random(L, 2 * M * N)
    h6 = by_subcarrier(torch.from_numpy(h3[None]), N)[0]
    assert h6.shape == (N, 2 * M * L)
    for station, part, subcarrier in np.ndindex(L, 2 * M, N):
        assert h6[subcarrier, part * L + station] == h3[station, part * N + subcarrier]


@pytest.mark.parametrize("name", ["cmanet", "mfcnet"])
@torch.no_grad()
def test_equations_11_and_12_decode_each_step_and_answer_with_the_last(name):
    network = build(name, lstm_width=5)
    w, inputs = weights(network), network.sequence(network.scaled(pairs(CSI)))[0].numpy()
    for layer in ("l0", "l1"):
        state, memory, outputs = np.zeros(5), np.zeros(5), []
        for step in inputs:
            gates = w[f"lstm.weight_ih_{layer}"] @ step + w[f"lstm.weight_hh_{layer}"] @ state
            write, forget, new, read = np.split(gates + w[f"lstm.bias_ih_{layer}"] + w[f"lstm.bias_hh_{layer}"], 4)
            memory = expit(forget) * memory + expit(write) * np.tanh(new)
            outputs.append(state := expit(read) * np.tanh(memory))
        inputs = np.array(outputs)
    hidden = inputs @ w["head.0.weight"].T + w["head.0.bias"]
    output = np.maximum(hidden, 0.3 * hidden) @ w["head.2.weight"].T + w["head.2.bias"]
    expected_m = np.add(SCALING.centre_m, output * SCALING.spread_m)
    np.testing.assert_allclose(network.steps(pairs(CSI))[0][0], expected_m, atol=1e-3)
    np.testing.assert_allclose(network(pairs(CSI))[0][0], expected_m[-1], atol=1e-3)


def test_equation_13_weighs_later_steps_more():
    steps_m, truth_m = random(2, N, 3), 2 + random(2, 3)
    sums = [sum(i / N * np.linalg.norm(steps_m[s, i - 1] - truth_m[s]) for i in range(1, N + 1)) for s in range(2)]
    assert weighted_loss(torch.from_numpy(steps_m), torch.from_numpy(truth_m)) == pytest.approx(np.mean(sums))


def test_scaling_takes_the_fourth_root_of_each_links_amplitude_and_removes_its_phase():
    expected = CSI / 2 / np.mean(np.abs(CSI / 2) ** 2 / 2, axis=(2, 3), keepdims=True) ** 0.375
    np.testing.assert_allclose(build("mfcnet", phase_reference=False).scaled(pairs(CSI)), as_pairs(expected), atol=1e-5)
    expected *= np.exp(-1j * np.angle(CSI[:, :, :1, :1]))
    turned = CSI * np.exp(1j * random(2, L, 1, 1))
    np.testing.assert_allclose(build("mfcnet").scaled(pairs(turned)), as_pairs(expected), atol=1e-5)


def test_a_link_whose_first_subcarrier_is_unused_keeps_its_csi():
    csi = pairs(CSI * (np.arange(N) > 0))
    np.testing.assert_allclose(
        build("mfcnet").scaled(csi), build("mfcnet", phase_reference=False).scaled(csi), atol=1e-5
    )


def test_the_adcpm_is_the_magnitude_of_the_fourier_transform():
    by_angle = np.fft.fft2(CSI.reshape(-1, COLUMNS, ROWS, N), axes=(1, 2), norm="ortho")
    expected = np.roll(np.abs(np.fft.ifft(by_angle)), 2, axis=3).reshape(-1, 1, M, N)
    np.testing.assert_allclose(build("adcpm", early_taps=2).pictures(pairs(CSI)), expected, atol=1e-5)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 1, 5, 7), (7, 3, 2, 33)])
def test_any_size_trains_every_weight_even_with_a_missing_station(name, shape):
    if name == "geometric":
        shape = (*shape[:3], shape[3] + 7)
    network = build(name, shape).requires_grad_().train()
    csi = torch.from_numpy(random(4, shape[0], shape[1] * shape[2], shape[3], 2))
    csi[0, 0] = 0
    network.loss(network.prepare(csi, np.random.default_rng(0)), torch.zeros(4, 3)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    with torch.no_grad():
        position_m, covariance_m2 = network.eval()(csi)
    assert position_m.shape == (4, 3)
    assert position_m.isnan().all() if name == "geometric" else position_m.isfinite().all()  # it is noise
    assert (torch.linalg.eigvalsh(covariance_m2) > 0).all()
