bundle:
  name: plurule-spark

variables:
  volume:
    description: A Unity Catalog volume with dumps/ and rules/. The workspace is made beside them.
    default: /Volumes/main/default/plurule
  node_type:
    description: A machine with one 80 GB GPU, and 3 GB of memory for each core beyond what Spark takes.
  workers:
    default: 4
  conf:
    default: paper
  model:
    default: qwen3-vl-4b-instruct

artifacts:
  wheel:
    type: whl
    path: .
    build: make wheel

resources:
  jobs:
    plurule:
      name: PluRule
      max_concurrent_runs: 1
      parameters:
        - {name: workspace, default: "${var.volume}/workspace"}
        - {name: dumps, default: "${var.volume}/dumps"}
        - {name: rules, default: "${var.volume}/rules"}
        - {name: conf, default: "${var.conf}"}
        - {name: model, default: "${var.model}"}
      job_clusters:
        - job_cluster_key: dedicated
          new_cluster:
            spark_version: 18.x-gpu-ml-scala2.13  # 18 LTS, which has Spark 4.1
            node_type_id: ${var.node_type}
            num_workers: ${var.workers}
            data_security_mode: SINGLE_USER
            spark_conf:
              # Only the model stages ask for a GPU.
              spark.task.resource.gpu.amount: "0"
            spark_env_vars:
              GLIBC_TUNABLES: glibc.malloc.hugetlb=1
      tasks:
        - task_key: build
          job_cluster_key: dedicated
          notebook_task: {notebook_path: notebooks/build.py}
          max_retries: 2  # a retry resumes, once a dead driver's lease has run out
          min_retry_interval_millis: 150000
          libraries: &libraries
            - whl: dist/*.whl
            - pypi: {package: "vllm==0.32.0"}
            # The `models` extra, as a wheel's path cannot name one. Spark is the cluster's own.
            - pypi: {package: "hdbscan==0.8.44"}
            - pypi: {package: "numba>=0.64"}
            - pypi: {package: "pandas<3"}
            - pypi: {package: "scikit-learn>=1.10"}
            - pypi: {package: "sentence-transformers>=6.0"}
            - pypi: {package: "threadpoolctl>=3.5"}
            - pypi: {package: "torch>=2.6"}
            - pypi: {package: "torchvision"}
            - pypi: {package: "transformers>=5.0"}
            - maven: {coordinates: "io.graphframes:graphframes-spark4_2.13:0.12.3"}
        - task_key: evaluate
          depends_on: [{task_key: build}]
          job_cluster_key: dedicated
          notebook_task: {notebook_path: notebooks/evaluate.py}
          libraries: *libraries

targets:
  default:
    default: true
