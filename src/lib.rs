//! A synchronous client that keeps its server alive and never runs a mutating call twice.
