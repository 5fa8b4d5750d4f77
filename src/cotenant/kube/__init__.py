"""The API server: a client, watch caches, Lease election, a work queue and events."""
