"""The live descheduler: rounds of the planner, carried out as PodMigrationJobs."""
