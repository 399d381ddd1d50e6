import numpy as np
from scipy import stats

from bootwise.resampling.design import Groups
from bootwise.resampling.streams import Streams


def splitmix(z):
    z %= 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def test_raw_bits_equal_numpys_sfc64():
    streams = Streams(7, range(5, 6))
    words = [splitmix(int(streams.key) + (15 + i) * 0x9E3779B97F4A7C15) for i in range(3)]
    generator = np.random.SFC64()
    generator.state = generator.state | {"state": {"state": np.array([*words, 1], np.uint64)}}
    assert streams.raw(50)[0].tolist() == generator.random_raw(50).tolist()


def test_the_draws_of_a_seed_never_change():
    streams = Streams(1, range(2))
    assert streams.with_replacement(Groups.of(np.zeros(7, int))).tolist() == [
        [4, 6, 1, 2, 1, 0, 4],
        [2, 2, 3, 0, 5, 0, 4],
    ]
    assert streams.of("noise").normal(2).round(12).tolist() == [
        [-0.051567716326, 0.905348003644],
        [1.462068881382, 0.810902027145],
    ]


def test_a_replicate_does_not_depend_on_its_batch():
    groups = Groups.of(np.array([0, 1, 0, 1, 1, 2]))
    whole = Streams(3, range(10)).with_replacement(groups)
    assert (Streams(3, range(4, 7)).with_replacement(groups) == whole[4:7]).all()


def test_picks_are_uniform_and_stay_in_their_strata():
    stratum = np.array([0, 1, 0, 1, 1, 2, 1, 1])
    picks = Streams(3, range(20_000)).with_replacement(Groups.of(stratum))
    assert (stratum[picks] == np.sort(stratum)).all()
    assert stats.chisquare(np.bincount(picks.ravel())).pvalue > 0.01
    assert stats.chi2_contingency(stats.contingency.crosstab(picks[:, 2], picks[:, 3]).count).pvalue > 0.01


def test_first_deviates_are_normal_and_unrelated_across_replicates():
    first = Streams(4, range(20_000)).normal(1)[:, 0]
    assert stats.kstest(first, "norm").pvalue > 0.01
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.02
