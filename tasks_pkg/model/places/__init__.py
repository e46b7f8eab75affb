"""Names of places: addresses, hosts, paths and images, and what each system allows of them."""
