accelerator: auto
devices: 1
enable_progress_bar: true
enable_model_summary: false
enable_checkpointing: false
num_sanity_val_steps: 0
log_every_n_steps: 10
