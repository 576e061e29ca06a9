from collections import Counter

from traitface.datasets.pubfig import read_pubfig_pair_list


def test_read_pubfig_pair_list_finds_disjoint_folds_in_official_list(external_data_directory):
    pairs = read_pubfig_pair_list(external_data_directory / "protocols/pubfig/pubfig_full.txt")
    assert Counter((pair.fold, pair.a[0] == pair.b[0]) for pair in pairs) == {
        (fold, same): 1000 for fold in range(1, 11) for same in (True, False)
    }
    identity_folds = {(image[0], pair.fold) for pair in pairs for image in pair[:2]}
    assert len(identity_folds) == len(dict(identity_folds)) == 140
