"""Plans of jobs, and the workers that do them. `fit` and `predict` are plans of one step."""
