"""Real-world Occluded Faces: `neutral/`, `masked/` and `sunglasses/`, with a subdirectory per identity."""

from pathlib import Path

from traitface.datasets.directories import list_images_by_identity

KINDS = ("neutral", "masked", "sunglasses")

_TEST_IDENTITIES = frozenset(
    """
    adrien_brody al_pacino antonio_banderas arnold_schwarzenegger bill_gates brad_pitt bruce_willis
    christian_bale christopher_walken chuck_schumer colin_farell denzel_washington donald_trump
    dwayne_johnson edward_norton fernando_alonso george_clooney gwyneth_paltrow harrison_ford heath_ledger
    jack_nicholson jake_gyllenhaal jamie_lee_curtis jason_statham jeff_bridges joaquin_phoenix joe_biden
    john_travolta johnny_depp keanu_reeves kevin_costner kevin_spacey laurence_fishburne lebron_james
    leonardo_dicaprio liam_neeson mark_warner matt_damon mel_gibson meryl_streep michael_douglas
    michael_keaton michelle_pfeiffer morgan_freeman nick_nolte nicolas_cage nicole_kidman patrick_leahy
    paul_bettany recep_tayip_erdogan robert_de_niro robert_downey_jr robin_williams roger_federer
    russell_crowe serena_williams tom_cruise tom_hanks vin_diesel will_smith
    """.split()
)
_SPELLINGS = {
    "guiseppe_marotta": "Giuseppe Marotta",
    "immanuel_macron": "Emmanuel Macron",
    "james_mcavoy": "James McAvoy",
    "kamala_haris": "Kamala Harris",
    "michael_b_jordan": "Michael B. Jordan",
    "t_j_miller": "T. J. Miller",
    "virgil_van_dijk": "Virgil van Dijk",
}


def read_rof(directory: Path, kinds: tuple[str, ...] = KINDS) -> dict[str, list[Path]]:
    """Return images by identity, excluding the identities in LFW and in PubFig's evaluation set."""
    images_by_identity: dict[str, list[Path]] = {}
    for kind in kinds:
        for subdirectory, images in list_images_by_identity(directory / kind).items():
            key = subdirectory.partition("_wearing")[0]
            if key not in _TEST_IDENTITIES:
                images_by_identity.setdefault(_SPELLINGS.get(key, key.replace("_", " ").title()), []).extend(
                    images
                )
    return images_by_identity
