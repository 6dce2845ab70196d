"""Networks: parameters, cells, the time loop and the output layers."""
