"""Wilson fermions: the operator, its solver, and what is measured with them."""
