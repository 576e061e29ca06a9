import numpy as np
import pytest

from traitface.traits.references import RegionReferences
from traitface.traits.simile_codec import SimileCodec
from traitface.utils.arrays import l2_normalize


@pytest.mark.parametrize("seed", range(3))
def test_decode_restores_similes_when_blocks_lie_between_plain_similes(seed):
    random = np.random.default_rng(seed)
    references = RegionReferences("nose", random.normal(size=(200, 48)), 0.8)
    block = 0.5 * l2_normalize(random.normal(size=(9, 48))) @ references.basis.T
    similes = np.hstack([random.uniform(-1, 1, (9, 3)), block, random.uniform(-1, 1, (9, 2))])
    codec = SimileCodec(205, [(3, references)])
    codes = codec.encode(similes)
    assert codes.shape == (9, 48 + 5)
    assert codec.decode(codes) == pytest.approx(similes, abs=0.005)
    assert codec.decode(codes, [204, 7, 0]) == pytest.approx(similes[:, [204, 7, 0]], abs=0.005)


def test_encode_gives_one_byte_for_each_simile_when_there_are_no_blocks():
    assert SimileCodec(3).encode(np.array([[-1, 0.5, 1]])).tolist() == [[-127, 64, 127]]
