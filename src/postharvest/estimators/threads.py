from postharvest.threads import one_blas_thread as one_blas_thread
