"""Importing this gives the operators their rules."""

from pto_tile import (
    _attention_formula,
    _layer_rules,
    _library,
    _linear_loss,
    _loss_rules,
    _product_rules,
)
from pto_tile._family_rules import FamilyRules
from pto_tile._rules import DECOMPOSITIONS, apply

FamilyRules(_library.ATTENTION_FAMILY, _attention_formula.attention)
DECOMPOSITIONS[_library.ATTENTION.name] = lambda *arguments: apply(
    _library.FLASH_ATTENTION, _library.with_every_option(*arguments[:-1]), arguments[-1]
)
_layer_rules.register()
_loss_rules.register()
_linear_loss.register()
_product_rules.register()
