//! This process's place in a parallel job.

/// The rank that an MPI launcher or Slurm gave this process.
pub fn rank() -> Option<u32> {
    let variables = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];
    variables.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}
