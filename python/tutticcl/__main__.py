"""`python -m tutticcl` is the `tutti` command."""

from tutticcl_entry.command import main

main()
