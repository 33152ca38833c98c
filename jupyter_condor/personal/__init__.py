"""The personal pool: fetching HTCondor and Apptainer, and running real daemons with no root."""
