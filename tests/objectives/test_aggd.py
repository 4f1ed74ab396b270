import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats

from capkit import AGGD


def double(*values):
    return [torch.tensor(value, dtype=torch.float64) for value in values]


@pytest.fixture(params=range(5))
def prior(request):
    return AGGD(
        *double(*np.random.default_rng(request.param).uniform([-2, 0.7, 0.3, 0.3], [2, 4, 3, 3]))
    )


def integral(prior, weight=lambda u: 1, upto=np.inf):
    def density(u):
        return weight(u) * float(prior.log_prob(*double(u)).exp())

    mode = min(float(prior.loc), upto)
    return integrate.quad(density, -np.inf, mode)[0] + integrate.quad(density, mode, upto)[0]


@pytest.mark.parametrize("shape", [0.6, 1.0, 1.2, 2.0, 5.0])
def test_equal_scales_give_scipys_generalised_normal(shape):
    ours, theirs = AGGD(*double(0.5, shape, 1.5, 1.5)), stats.gennorm(shape, 0.5, 1.5)
    u = torch.linspace(-4, 4, 33, dtype=torch.float64)
    np.testing.assert_allclose(ours.log_prob(u), theirs.logpdf(u))
    np.testing.assert_allclose(ours.cdf(u), theirs.cdf(u), atol=1e-8)
    np.testing.assert_allclose([ours.variance, ours.entropy()], [theirs.var(), theirs.entropy()])


def test_shape_one_gives_scipys_asymmetric_laplace():
    u = torch.linspace(-3, 6, 19, dtype=torch.float64)
    expected = stats.laplace_asymmetric(0.5).logpdf(u)
    np.testing.assert_allclose(AGGD(*double(0, 1, 0.5, 2)).log_prob(u), expected)


def test_density_cdf_and_moments_agree_with_quadrature(prior):
    assert integral(prior) == pytest.approx(1)
    for point in (-2.5, 0.3, 2.5):
        assert float(prior.cdf(*double(point))) == pytest.approx(
            integral(prior, upto=point), abs=1e-6
        )
    mean = integral(prior, lambda u: u)
    variance = integral(prior, lambda u: (u - mean) ** 2)
    skew = integral(prior, lambda u: (u - mean) ** 3) / variance**1.5
    np.testing.assert_allclose(
        [prior.mean, prior.variance, prior.skewness], [mean, variance, skew], 1e-5
    )


def test_draws_follow_the_cdf_and_icdf_inverts_it(prior):
    assert stats.kstest(prior.cdf(prior.sample((5000,))).numpy(), "uniform").pvalue > 0.001
    levels = torch.linspace(0.01, 0.99, 25, dtype=torch.float64)
    np.testing.assert_allclose(prior.cdf(prior.icdf(levels)), levels, atol=1e-7)


def test_it_is_a_torch_distribution():
    assert AGGD(torch.zeros(3), 1.2, 1, 2).sample((4, 2)).shape == (4, 2, 3)
    assert AGGD(0, 2, 1, 1).expand((5,)).batch_shape == (5,)
    with pytest.raises(ValueError, match="left"):
        AGGD(0, 1.2, -1, 1)


def test_gradients():
    arguments = [value.requires_grad_() for value in double(0.1, 1.3, 0.6, 1.7, [-1.0, 2.0])]
    assert torch.autograd.gradcheck(lambda *a: AGGD(*a[:4]).log_prob(a[4]), arguments)
    mode = torch.zeros(1, requires_grad=True)
    AGGD(0.0, 0.5, 1.0, 1.0).log_prob(mode).backward()
    assert mode.grad.isfinite().all()


def test_printed_estimator_by_hand():
    fit = AGGD.fit(torch.tensor([[0.0], [1.0], [2.0], [9.0]]))
    np.testing.assert_allclose(
        torch.cat([fit.loc, fit.shape, fit.left, fit.right]), [3, 1.2, (14 / 3) ** 0.5, 6], 1e-6
    )


def test_only_maximum_likelihood_recovers_a_known_truth():
    z = AGGD(0.0, 1.2, 0.5, 2.0).sample((60_000, 1))
    for method, expected in {"paper": [1.2, 1.12, 2.03], "mle": [0, 0.5, 2]}.items():
        fit = AGGD.fit(z, method=method)
        np.testing.assert_allclose(torch.cat([fit.loc, fit.left, fit.right]), expected, atol=0.04)


def test_maximum_likelihood_is_as_likely_as_scipys_optimum(prior):
    z = prior.sample((1500, 1))

    def cost(p):
        return -float(AGGD(*double(p[0], *np.exp(p[1:]))).log_prob(z).mean())

    start = [prior.loc, prior.shape.log(), prior.left.log(), prior.right.log()]
    best = optimize.minimize(cost, start, method="Nelder-Mead").fun
    assert -float(AGGD.fit(z, None, "mle").log_prob(z).mean()) < best + 1e-3


@pytest.mark.parametrize(("shape", "method"), [(1.2, "paper"), (1.2, "mle"), (None, "mle")])
def test_a_constant_coordinate_gives_a_finite_prior(shape, method):
    z = torch.stack([torch.randn(50), torch.full((50,), 3.0)], dim=1)
    fit = AGGD.fit(z, shape, method)
    assert fit.log_prob(z).isfinite().all() and fit.sample((9,)).isfinite().all()


def test_bad_fits_are_refused():
    with pytest.raises(ValueError, match="'mle'"):
        AGGD.fit(torch.randn(9, 2), method="ml")
    with pytest.raises(ValueError, match="two samples"):
        AGGD.fit(torch.randn(1, 2))
