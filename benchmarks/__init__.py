"""dbmine beside its fastest peers. docs/performance.md has the method and the figures."""
