from dataclasses import replace

import traitface
from traitface.cli.views import print_comparison


def test_comparison_views_show_no_negative_zero(default_model, hopper_image, capsys):
    result = default_model.verify(hopper_image, hopper_image)
    evidence = replace(result.evidence[0], kind="attribute", contribution=-1e-6)
    regions = tuple(replace(item, contribution=-1e-6) for item in result.regions)
    result = replace(result, score=-1e-6, evidence=(evidence,), regions=regions)
    print_comparison(result, default_model)
    for output in (capsys.readouterr().out, traitface.comparison_page(result, default_model)):
        assert "+0.000" in output and "-0.000" not in output
