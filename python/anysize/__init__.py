"""GPU engines that run a job of any size on the hardware at hand."""
