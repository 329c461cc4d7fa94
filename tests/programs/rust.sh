# shellcheck shell=bash
# Packages: cargo rustc
cargo new --quiet --vcs none threads
cd threads || exit
cat >src/main.rs <<'END'
fn main() {
    println!("{:?}", std::thread::spawn(std::thread::available_parallelism).join().unwrap());
}
END
cargo run --quiet --offline
