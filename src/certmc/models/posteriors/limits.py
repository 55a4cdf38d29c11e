"""How large a posterior, and a mixture that is fitted to it, may be."""

MOST_PARAMETERS, MOST_OUTPUTS, MOST_STARTS, MOST_CHEAP = 256, 2048, 16, 3
RESERVED = 10  # evaluations of a budget, for checks of the function; a resumption makes one more
# Compiled code holds these two, so they are here, where the compile cache sees them change.
MOST_COMPONENTS, MOST_FREEDOMS = 16, 16
