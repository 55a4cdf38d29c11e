"""What compiled kernels need to know of a field's action.

A *theory* is a `NamedTuple` of couplings and neighbour tables. A field is stored as
(tile, variable, real number, lane), where a site has one scalar, or one link for each direction. A
*value* is one variable of one tile. Compiled code calls the theory's static methods:

`blank(theory)`, `at_rest(theory)`
    A value and a momentum of zeros, which show their lengths.
`variables_of(theory)`
    How many a site has.
`surroundings(theory, field, tile, variable)`
    All that the action of this variable depends on, other than itself.
`local_weight(theory, value, surroundings)`
    -S, up to terms that do not hold the variable.
`force(theory, value, surroundings)`
    The gradient of that.
`moved(theory, value, momentum, step)`
    The value, after following the momentum for a time.
`sums(theory, field, tile)`
    Terms that add up over the lattice: first the action, then what else the model measures.
"""

from certmc.compute.routine import method

blank, at_rest, variables_of = map(method, ("blank", "at_rest", "variables_of"))
surroundings, local_weight, force, moved, sums = map(
    method, ("surroundings", "local_weight", "force", "moved", "sums")
)
