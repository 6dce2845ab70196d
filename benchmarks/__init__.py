"""rwlm against its peers, on the same cores in the same run. See docs/performance.md."""
