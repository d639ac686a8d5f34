//! A process's place in a parallel job.

/// The rank that an MPI launcher or Slurm gave a process. `variable` reads its environment.
pub fn rank_by(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let variables = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];
    variables.iter().find_map(|name| variable(name)?.parse().ok())
}

pub fn own_rank() -> Option<u32> {
    rank_by(|name| std::env::var(name).ok())
}
