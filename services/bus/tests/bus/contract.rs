//! What the bus promises on every store. Each case runs on SQLite, two versions of Redis and Valkey.

/// Declares each of a module's cases once for each store.
macro_rules! on_every_store {
    ($(async fn $case:ident($stage:ident) $body:block)*) => {
        $(async fn $case($stage: crate::harness::Stage) $body)*
        on_every_store!(@on sqlite, Some(Stage::sqlite()), $($case)*);
        on_every_store!(@on redis_7, Stage::on_redis(crate::servers::REDIS_7, ""), $($case)*);
        on_every_store!(@on redis_8, Stage::on_redis(crate::servers::REDIS_8, ""), $($case)*);
        on_every_store!(@on valkey, Stage::on_redis(crate::servers::VALKEY, ""), $($case)*);
    };
    (@on $store:ident, $stage:expr, $($case:ident)*) => {
        mod $store {
            use crate::harness::Stage;
            $(
                #[tokio::test]
                async fn $case() {
                    if let Some(stage) = $stage {
                        super::$case(stage).await;
                    }
                }
            )*
        }
    };
}

mod broadcasts;
mod consumers;
mod publishing;
mod requests;
mod retries;
