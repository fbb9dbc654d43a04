//! Getting Berth into a cluster and connected to it, and what it may do there.

mod chart;
mod kubeconfig;
mod token;
