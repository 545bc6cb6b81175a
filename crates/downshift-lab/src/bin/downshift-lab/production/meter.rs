//! What one run of a command costs: time, memory, bytes and requests.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use downshift_lab::{Object, Outcome, Product, Request, Scene};
use jiff::Timestamp;
use serde_json::{Value, json};

/// It reports the kernel's high-water mark of a process that has ended, which `/proc` has lost by then.
pub const GNU_TIME: &str = "/usr/bin/time";
const PATIENCE: Duration = Duration::from_mins(10);

/// In MiB.
#[derive(Clone, Copy)]
pub struct Memory {
    /// The kernel's high-water mark of the resident set.
    pub peak: f64,
    /// The peak less the pages of files. The kernel keeps no mark for this.
    pub anonymous: f64,
}

impl Memory {
    pub fn of_running(process: u32) -> Self {
        Self::new(status(process, "VmHWM:"), status(process, "RssFile:"))
    }

    fn new(peak_kib: f64, files_kib: f64) -> Self {
        Self {
            peak: peak_kib / 1024.,
            anonymous: (peak_kib - files_kib) / 1024.,
        }
    }
}

/// Zero once the process has ended.
fn status(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    let number = value.and_then(|it| it.split_whitespace().next()?.parse().ok());
    number.unwrap_or_default()
}

pub struct Run {
    pub outcome: Outcome,
    pub seconds: f64,
    pub memory: Memory,
    /// From the API server, as sent: compressed if the client asked for that, and with TLS.
    pub bytes: u64,
    ended: Timestamp,
}

impl Run {
    pub fn requests<'a>(&self, log: &'a [Request]) -> impl Iterator<Item = &'a Request> {
        let during = self.outcome.started..self.ended;
        log.iter().filter(move |it| during.contains(&it.received))
    }
}

/// Runs commands one at a time, through a relay that counts what the API server sends.
pub struct Meter<'a> {
    timer: Product<'a>,
    peak_file: PathBuf,
    downloaded: Arc<AtomicU64>,
}

impl<'a> Meter<'a> {
    pub fn new(scene: &'a Scene) -> Result<Self> {
        let mut config: Value = fs::read_to_string(scene.kubeconfig())?.parse()?;
        let cluster = &mut config["clusters"][0]["cluster"];
        let server = cluster.text("/server").replace("https://", "");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        cluster["server"] = json!(format!("https://{}", listener.local_addr()?));
        let downloaded = Arc::<AtomicU64>::default();
        let counter = downloaded.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Err(error) = relay(client, &server, &counter) {
                    eprintln!("lab: the relay dropped a connection: {error}");
                }
            }
        });
        let kubeconfig = scene.write_file("relayed.kubeconfig", config.to_string());
        Ok(Self {
            timer: scene.product(GNU_TIME).kubeconfig(&kubeconfig),
            peak_file: scene.dir().join("peak"),
            downloaded,
        })
    }

    /// Its output goes to a file, and it must exit with status 0.
    pub fn run(&self, program: &Path, line: &str) -> Result<Run> {
        let timer = self.timer.arg(std::path::absolute(program)?.display());
        let timer = line.split_whitespace().fold(timer, |it, word| it.arg(word));
        self.downloaded.store(0, Ordering::Relaxed);
        let started = Instant::now();
        let running = timer.spawn("-f %M -o peak");
        let children = format!("/proc/{0}/task/{0}/children", running.id());
        let (mut files, mut polls) = (0_f64, 0_u32);
        while !running.has_ended() {
            ensure!(started.elapsed() < PATIENCE, "`{line}` did not end");
            if polls.is_multiple_of(5) {
                let children = fs::read_to_string(&children).unwrap_or_default();
                let children = children.split_whitespace().filter_map(|it| it.parse().ok());
                files = children.fold(files, |most, it| most.max(status(it, "RssFile:")));
            }
            polls += 1;
            thread::sleep(Duration::from_millis(2));
        }
        let (seconds, ended) = (started.elapsed().as_secs_f64(), Timestamp::now());
        let outcome = running.wait();
        ensure!(outcome.code == Some(0), "{outcome}");
        let peak = fs::read_to_string(&self.peak_file)?.trim().parse();
        Ok(Run {
            outcome,
            seconds,
            memory: Memory::new(peak.context("GNU time gave no peak")?, files),
            bytes: self.downloaded.load(Ordering::Relaxed),
            ended,
        })
    }
}

fn relay(client: TcpStream, server: &str, downloaded: &Arc<AtomicU64>) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    let up = (client.try_clone()?, server.try_clone()?, Arc::default());
    for (mut from, mut to, count) in [up, (server, client, downloaded.clone())] {
        to.set_nodelay(true)?;
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                count.fetch_add(length as u64, Ordering::Relaxed);
                if to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            _ = to.shutdown(Shutdown::Both);
        });
    }
    Ok(())
}
