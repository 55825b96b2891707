"""What tests and benchmarks both measure on."""
