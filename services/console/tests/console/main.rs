//! Tests of the binary alone. Those that need the services or a browser are in `../browser`.

mod program;
