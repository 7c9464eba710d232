"""From the jaxpr of one transition of one seed to a fast loop over many.

`simplify` flattens the jaxpr into few kinds of operation, and `phases` sorts them by how often they
must run. `vectorising` runs them with seeds along the last axis, and `packed` holds their large
tables. `fusion` tells XLA's CPU back end where to store a value rather than compute it again, and
to compile the whole loop as one function. `layouts` chooses among these.
"""
