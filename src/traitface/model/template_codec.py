"""Conversion between a model's trait vectors and templates."""

from collections.abc import Collection, Sequence

import numpy as np

from traitface.errors import TemplateError
from traitface.traits.simile_codec import SimileCodec
from traitface.traits.types import Trait, TraitVector
from traitface.verification.template import Template

_SCORE_STEPS = 32767
_SCORE_DTYPE = np.dtype("<i2")


class TemplateCodec:
    """Stores attributes and conditions as 16-bit integers, and similes through `simile_codec`.

    A sensitive attribute is stored only if the verifier reads one, which `verifier_inputs` determines.
    """

    def __init__(
        self,
        traits: Sequence[Trait],
        verifier_inputs: Collection[str],
        simile_codec: SimileCodec,
        fingerprint: str,
    ) -> None:
        self._simile_codec, self._fingerprint = simile_codec, fingerprint
        self._is_simile = np.array([trait.kind == "simile" for trait in traits])
        self._is_sensitive = np.array([trait.sensitive for trait in traits])
        self._needs_sensitive = any(trait.sensitive and trait.name in verifier_inputs for trait in traits)

    def encode(self, vector: TraitVector, photo_count: int, coherence: float) -> Template:
        scores = vector.scores[~self._is_simile & (~self._is_sensitive | self._needs_sensitive)]
        payload = np.rint(scores.clip(-1, 1) * _SCORE_STEPS).astype(_SCORE_DTYPE).tobytes()
        payload += self._simile_codec.encode(vector.scores[None, self._is_simile]).tobytes()
        template = Template(
            self._fingerprint, photo_count, self._needs_sensitive, coherence, vector.metadata, payload
        )
        # The round trip rounds the header, so that a stored template gives the same results as a new one.
        return Template.from_bytes(template.to_bytes())

    def decode(self, template: Template, name: str = "the template") -> TraitVector:
        """Return the template's scores, with 0 for traits that it omits. Errors start with `name`."""
        if template.fingerprint != self._fingerprint:
            raise TemplateError(
                f"made by another model (fingerprint {template.fingerprint}, expected {self._fingerprint}); "
                "use that model, or enroll again",
                source=name,
            )
        if self._needs_sensitive and not template.has_sensitive:
            raise TemplateError(
                "lacks the sensitive attributes that this model's verifier reads; enroll again", source=name
            )
        is_stored = ~self._is_simile & (~self._is_sensitive | template.has_sensitive)
        boundary = int(is_stored.sum()) * _SCORE_DTYPE.itemsize
        if len(template.payload) != boundary + self._simile_codec.code_count:
            raise TemplateError("corrupt: its length does not fit the model's traits", source=name)
        scores = np.zeros(len(is_stored), np.float32)
        scores[is_stored] = np.frombuffer(template.payload[:boundary], _SCORE_DTYPE) / _SCORE_STEPS
        codes = np.frombuffer(template.payload[boundary:], np.int8)
        scores[self._is_simile] = self._simile_codec.decode(codes[None])[0]
        return TraitVector(scores, template.fingerprint, template.metadata)
