"""The examples of exact elimination and of simulators learn what they say."""

import torch


def test_the_decoded_recessions_are_the_official_ones(example):
    recessions = example("recessions")
    dates, quarters = recessions.economy()
    _, chances, history = recessions.fit(quarters)
    # The quarter of each peak of the business cycle, by the National Bureau of Economic Research.
    peaks = torch.tensor([1960.25, 1969.75, 1973.75, 1980.0, 1981.5, 1990.5, 2001.0, 2007.75])
    torch.testing.assert_close(dates[1:][history.diff() > 0], peaks, atol=0.75, rtol=0)
    assert ((chances > 0.5) == history.bool()).float().mean() > 0.95


def test_digits_are_learned_from_their_sums(example):
    assert example("digit_sums").train(700)[-1] > 0.85


def test_the_outbreak_is_calibrated(example):
    outbreak = example("outbreak")
    contact, recovery = outbreak.fit()
    # The same model, without Aleator.
    s, i = torch.full((4000,), 760.0), torch.full((4000,), 3.0)
    means = [3.0]
    for step in range(1, 13 * 6 + 1):
        ill = torch.binomial(s, 1 - torch.exp(-contact * i / (763 * 6)))
        s, i = s - ill, i + ill - torch.binomial(i, 1 - torch.exp(-recovery / 6).expand_as(i))
        if step % 6 == 0:
            means.append(i.mean())
    residual = (torch.tensor(means) - outbreak.IN_BED).square().mean()
    assert residual < 0.05 * outbreak.IN_BED.var()
    # Published fits of the differential equations give 3.5 to 4.
    assert 3.3 < contact / recovery < 4.5
