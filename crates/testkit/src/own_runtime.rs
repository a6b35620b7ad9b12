//! A runtime that stands for a process: when it ends, so do all the tasks of its stores.

use tokio::runtime::{Builder, Runtime};

pub struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build();
        Self(Some(runtime.unwrap()))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        self.0.as_ref().unwrap().spawn(work).await.unwrap()
    }

    /// Waits until every task has been dropped.
    pub async fn end(mut self) {
        let runtime = self.0.take();
        tokio::task::spawn_blocking(|| drop(runtime)).await.unwrap();
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
