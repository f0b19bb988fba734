"""The networks that learn a whole game from its scenes and controls. docs/networks.md explains them."""
