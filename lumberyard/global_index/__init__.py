"""The global index, which groups the entries of all segments by shape, so that a good match costs a few rows.

It is derived from the samples and can be dropped. This folder has its stored form. `accelerate/` builds it, and
`search/engines/global_index/` searches it.

- A *run* covers some windows of one length. A new run absorbs the small ones before it, so there are few.
- A run's *top* has the basis, and the model that divides its entries into *regions*.
- A region is divided again, into *cells*. Each cell is an iSAX tree, whose *leaves* are pages.
- A region's *directory* has the centre of each of its leaves. A *volume* is a blob with the pages of some regions.
- A search reads the regions, the leaves and the candidates that lie within its three *margins*.
"""
