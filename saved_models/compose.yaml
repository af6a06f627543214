# TF Serving for the models in this folder. Start one of the two:
#   docker compose -f saved_models/compose.yaml up cpu
#   docker compose -f saved_models/compose.yaml up gpu
# The server has no authentication, so its ports are published on loopback only.

x-server: &server
  ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
  volumes: [".:/models:ro"]

services:
  cpu:
    <<: *server
    profiles: [cpu]
    image: tensorflow/serving:2.20.0
    command:
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=10

  gpu:
    <<: *server
    profiles: [gpu]
    image: tensorflow/serving:2.20.0-gpu
    command:
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=10
      - --enable_batching
      - --batching_parameters_file=/models/batching.config
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
