<#
.SYNOPSIS
Installs or upgrades one release, with the GPU code that this machine needs. kpack-build has written this file.
.PARAMETER From
The address or folder that has the release's files.
.PARAMETER Prefix
The folder to install into, or to upgrade.
.PARAMETER Gpu
GPUs such as gfx1100, their packages, `all` or `none`. The default is this machine's GPUs.
#>
param(
    [Parameter(Mandatory)] [string] $From,
    [Parameter(Mandatory)] [string] $Prefix,
    [string[]] $Gpu = @()
)
Set-StrictMode -Version 3
$ErrorActionPreference = 'Stop'

# >>> The release
$Release = ConvertFrom-Json '{}'
# <<< The release

$Prefix = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Prefix)
$State = [IO.Path]::Combine($Prefix, '.kpack-install', $Release.product)
# A DLL that is in use cannot be deleted, so an earlier run may have left its work folder.
$Work = [IO.Path]::Combine($State, 'work-' + [Guid]::NewGuid().ToString('N').Substring(0, 8))
$PathComparer = [StringComparer]::Ordinal
if ([IO.Path]::DirectorySeparatorChar -eq '\') { $PathComparer = [StringComparer]::OrdinalIgnoreCase }

function Write-Line([string] $Text) { [Console]::Error.WriteLine($Text) }

function Get-Field([object] $Table, [string] $Name) {
    $property = $Table.PSObject.Properties[$Name]
    if ($property) { $property.Value }
}

function Read-List([string] $File) {
    if ([IO.File]::Exists($File)) { [IO.File]::ReadAllLines($File) }
}

function Get-StateFile([string] $Pattern) {
    if ([IO.Directory]::Exists($State)) { [IO.Directory]::GetFiles($State, $Pattern) }
}

function Test-Entry([string] $Path) { [IO.File]::Exists($Path) -or [IO.Directory]::Exists($Path) }

function Move-Entry([string] $Source, [string] $Target) {
    # A virus scanner holds a new file for a moment.
    foreach ($pause in 50, 100, 200, 400, 800, 1600, 0) {
        try {
            if ([IO.Directory]::Exists($Source)) { [IO.Directory]::Move($Source, $Target) }
            else { [IO.File]::Move($Source, $Target) }
            return
        } catch {
            if ($pause -eq 0) { throw }
            Start-Sleep -Milliseconds $pause
        }
    }
}

# The entries below a folder as paths from it, each folder before its files. A folder ends in a slash.
function Get-Listing([string] $Folder, [string] $Start = './') {
    foreach ($entry in [IO.DirectoryInfo]::new($Folder).GetFileSystemInfos()) {
        $isLink = $entry.Attributes -band [IO.FileAttributes]::ReparsePoint
        if ($entry -is [IO.DirectoryInfo] -and -not $isLink) {
            "$Start$($entry.Name)/"
            Get-Listing $entry.FullName "$Start$($entry.Name)/"
        } else {
            "$Start$($entry.Name)"
        }
    }
}

function Join-Listed([string] $Folder, [string] $Path) {
    [IO.Path]::Combine($Folder, $Path.Substring(2).TrimEnd('/').Replace('/', [IO.Path]::DirectorySeparatorChar))
}

# Each of AMD's tools prints a line for each GPU that ends in its target. The last comes with the Radeon driver.
function Find-Gpu {
    $ErrorActionPreference = 'Continue'
    $folders = @('') + @($env:HIP_PATH, $env:ROCM_PATH | Where-Object { $_ } | ForEach-Object { [IO.Path]::Combine($_, 'bin') })
    foreach ($tool in 'hipInfo', 'offload-arch', 'amdgpu-arch', 'clinfo') {
        foreach ($folder in $folders) {
            $program = @(Get-Command ([IO.Path]::Combine($folder, $tool)) -CommandType Application -ErrorAction Ignore)
            if (-not $program) { continue }
            $found = foreach ($line in & $program[0] 2>$null) {
                if ($line -match '(^|\s)(gfx[0-9a-f]+)(:\S*)?\s*$') { $Matches[2] }
            }
            if ($found) { return $found }
        }
    }
}

function Get-GpuName([string[]] $Text) {
    $Text -split '[,;\s]' | ForEach-Object { ($_ -replace ':.*').ToLowerInvariant() } | Where-Object { $_ } | Sort-Object -Unique
}

# What the release has for a GPU, if anything.
function Get-Choice([string] $Name) {
    if ($Name -eq 'all') { return @{ needs = $Release.all_packages; is_complete = $true } }
    if ($Name -eq 'none') { return @{ needs = @(); is_complete = $true } }
    $choice = Get-Field $Release.choices $Name
    if (-not $choice) { $choice = Get-Field $Release.choices ($Name -replace '-debug$') }
    if (-not $choice -and $Name.StartsWith('gfx')) { $choice = Get-Field $Release.choices 'amdgcnspirv' }
    $choice
}

# The GPUs to install for. Those of an earlier install stay.
function Select-Gpu {
    if (-not $Release.has_gpu_code) { return 'none' }
    $named = @(Get-GpuName $Gpu)
    $found = @(if ($named) { $named } else { Find-Gpu })
    $offered = $Release.gpus_of_release
    $gpus = @(foreach ($name in Get-GpuName ($found + @(Read-List ([IO.Path]::Combine($State, 'gpus'))))) {
        $choice = Get-Choice $name
        if (-not $choice) {
            Write-Line "$($Release.name) has no code for $name. It has code for: $offered"
            continue
        }
        if (-not $choice.is_complete) { Write-Line "Only a part of $($Release.name) has code for $name. All of it has code for: $offered" }
        $name
    })
    if (($named -and -not @($gpus | Where-Object { $named -contains $_ })) -or ($found -and -not $gpus)) {
        throw 'nothing was installed. To install without GPU code, pass -Gpu none'
    }
    $gpus
}

function Select-Package([string[]] $Gpus) {
    if (-not $Gpus) {
        Write-Line 'No AMD GPU was found, so the code of all GPUs is installed.'
        Write-Line "For less, pass -Gpu with one of: $($Release.gpus_of_release)"
        return $Release.all_packages
    }
    # The binaries come last, so that each finds its code at any moment.
    @($Gpus | ForEach-Object { (Get-Choice $_).needs } | Where-Object { $_ -ne 'host' } | Select-Object -Unique) + 'host'
}

# Whether the package is installed as this release has it. Nothing is certain after a run that was killed.
function Test-Current([string] $Package) {
    $recorded = Read-List ([IO.Path]::Combine($State, "$Package.sha256"))
    if ((Get-StateFile 'pending-*') -or "$recorded" -ne (Get-Field $Release.packages $Package).sha256) { return $false }
    foreach ($path in Read-List ([IO.Path]::Combine($State, "$Package.list"))) {
        if (-not (Test-Entry (Join-Listed $Prefix $path))) { return $false }
    }
    $true
}

function Copy-Download([string] $Url, [string] $File) {
    Add-Type -AssemblyName System.Net.Http
    [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor [Net.SecurityProtocolType]::Tls12
    $client = [Net.Http.HttpClient]::new()
    $output = [IO.File]::Create($File)
    try {
        # Invoke-WebRequest draws its progress so often that Windows PowerShell downloads ten times slower.
        $response = $client.GetAsync($Url, [Net.Http.HttpCompletionOption]::ResponseHeadersRead).GetAwaiter().GetResult()
        $size = [Math]::Max([long] $response.EnsureSuccessStatusCode().Content.Headers.ContentLength, 1)
        $copy = $response.Content.CopyToAsync($output)
        while (-not $copy.Wait(200)) {
            Write-Progress -Activity $Url -PercentComplete ([Math]::Min(100 * $output.Position / $size, 100))
        }
    } catch {
        throw "cannot download ${Url}: $($_.Exception.GetBaseException().Message)"
    } finally {
        Write-Progress -Activity $Url -Completed
        $client.Dispose()
        $output.Dispose()
    }
}

# Gets the package, checks it, and unpacks it in the work folder.
function Expand-Package([string] $Package) {
    $download = Get-Field $Release.packages $Package
    Write-Line "Getting $($download.file) ($($download.size))"
    if ($From -match '^https?://') {
        $source = [IO.Path]::Combine($Work, 'download')
        Copy-Download "$($From.TrimEnd('/'))/$($download.url_path)" $source
    } else {
        $source = [IO.Path]::Combine($ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($From), $download.file)
    }
    if ((Get-FileHash -LiteralPath $source -Algorithm SHA256).Hash -ne $download.sha256) {
        throw "$From/$($download.file) is damaged, or of another release: its SHA-256 differs"
    }
    $folder = [IO.Directory]::CreateDirectory([IO.Path]::Combine($Work, 'files', $Package)).FullName
    if ($Release.format -eq 'zip') {
        Add-Type -AssemblyName System.IO.Compression.FileSystem
        [IO.Compression.ZipFile]::ExtractToDirectory($source, $folder)
    } else {
        & tar -xf $source -C $folder
        if ($LASTEXITCODE -ne 0) { throw "cannot unpack $($download.file)" }
    }
    # Every release has the same times, by which Python would take a changed file for the old one.
    foreach ($file in [IO.Directory]::GetFiles($folder, '*', 'AllDirectories')) {
        try { [IO.File]::SetLastWriteTimeUtc($file, [DateTime]::UtcNow) } catch { Write-Verbose "$file keeps its time" }
    }
}

# Puts one unpacked entry in place, and first notes each rename in the journal. A DLL that is in use can be renamed.
function Install-Entry([string] $Package, [string] $Path, [object] $Earlier, [object] $Journal) {
    $new = Join-Listed ([IO.Path]::Combine($Work, 'files', $Package)) $Path
    $old = Join-Listed $Prefix $Path
    # It may have moved with its folder.
    if (-not (Test-Entry $new)) { return }
    if ([IO.Directory]::Exists($old)) {
        if ([IO.Directory]::Exists($new)) { return }
        if (Get-Listing $old "$Path/" | Where-Object { -not $Earlier.Contains($_) }) { throw "$old is in the way of a file" }
    } elseif ([IO.Directory]::Exists($new) -and [IO.File]::Exists($old) -and -not $Earlier.Contains($Path.TrimEnd('/'))) {
        throw "$old is in the way of a folder"
    }
    if (Test-Entry $old) {
        $aside = [IO.Path]::Combine($Work, "undo-$($Journal.Count)")
        $Journal.Push(@($aside, $old))
        Move-Entry $old $aside
    }
    $Journal.Push(@($old, $new))
    Move-Entry $new $old
}

# Records what is installed now, and removes what only earlier runs have installed.
function Complete-Install([string[]] $Packages, [hashtable] $Lists, [string[]] $Gpus, [object] $Earlier) {
    foreach ($file in @(Get-StateFile '*.list') + @(Get-StateFile '*.sha256')) {
        if ($Packages -notcontains [IO.Path]::GetFileNameWithoutExtension($file)) { [IO.File]::Delete($file) }
    }
    foreach ($package in $Lists.Keys) {
        [IO.File]::WriteAllLines([IO.Path]::Combine($State, "$package.list"), [string[]] $Lists[$package])
        [IO.File]::WriteAllLines([IO.Path]::Combine($State, "$package.sha256"), [string[]] (Get-Field $Release.packages $package).sha256)
    }
    [IO.File]::WriteAllLines([IO.Path]::Combine($State, 'gpus'), $Gpus)
    # Another product may have installed the same path.
    $current = [IO.Directory]::GetDirectories([IO.Path]::GetDirectoryName($State)) | ForEach-Object { [IO.Directory]::GetFiles($_, '*.list') }
    $Earlier.ExceptWith([string[]] @($current | ForEach-Object { Read-List $_ }))
    $removed = 0
    foreach ($path in $Earlier | Sort-Object -Property Length -Descending) {
        $stale = Join-Listed $Prefix $path
        if ($path.EndsWith('/')) {
            $isRealFolder = [IO.Directory]::Exists($stale) -and -not ([IO.File]::GetAttributes($stale) -band [IO.FileAttributes]::ReparsePoint)
            if ($isRealFolder -and -not [IO.Directory]::GetFileSystemEntries($stale)) { [IO.Directory]::Delete($stale) }
        } elseif ([IO.File]::Exists($stale)) {
            Move-Entry $stale ([IO.Path]::Combine($Work, [Guid]::NewGuid().ToString('N')))
            $removed++
        }
    }
    if ($removed) { Write-Line "Removed files of $($Release.product) that are no longer needed: $removed" }
    Get-StateFile 'pending-*' | ForEach-Object { [IO.File]::Delete($_) }
}

function Install-Release {
    $gpus = @(Select-Gpu)
    $packages = @(Select-Package $gpus)
    $changed = @($packages | Where-Object { -not (Test-Current $_) })
    [void] [IO.Directory]::CreateDirectory($Work)
    $lists = @{}
    foreach ($package in $changed) {
        Expand-Package $package
        $lists[$package] = @(Get-Listing ([IO.Path]::Combine($Work, 'files', $package)))
    }

    # From here on it is only renames. A list that is pending tells a later run what a killed one may have left.
    $recorded = [string[]] @(@(Get-StateFile '*.list') + @(Get-StateFile 'pending-*') | ForEach-Object { Read-List $_ })
    $earlier = [Collections.Generic.HashSet[string]]::new($recorded, $PathComparer)
    $pending = [IO.Path]::Combine($State, 'pending-' + [IO.Path]::GetFileName($Work))
    [IO.File]::WriteAllLines($pending, [string[]] ($recorded + @($lists.Values | ForEach-Object { $_ })))
    $journal = [Collections.Stack]::new()
    $isPlaced = $false
    try {
        foreach ($package in $changed) {
            foreach ($path in $lists[$package]) { Install-Entry $package $path $earlier $journal }
        }
        $isPlaced = $true
    } finally {
        if (-not $isPlaced) {
            foreach ($rename in $journal) {
                if (Test-Entry $rename[0]) { Move-Entry $rename[0] $rename[1] }
            }
            [IO.File]::Delete($pending)
        }
    }
    Complete-Install $packages $lists $gpus $earlier
    Write-Line "$($Release.name) is installed in $Prefix, with the packages: $packages"
}

$ownFolders = @($State, [IO.Path]::GetDirectoryName($State))
if (-not [IO.Directory]::Exists($Prefix)) { $ownFolders += $Prefix }
$status = 1
try {
    Install-Release
    $status = 0
} catch {
    Write-Line "error: $($_.Exception.GetBaseException().Message)"
} finally {
    if ([IO.Directory]::Exists($State)) {
        foreach ($folder in [IO.Directory]::GetDirectories($State, 'work-*')) {
            Remove-Item -LiteralPath $folder -Recurse -Force -ErrorAction Ignore
        }
    }
    foreach ($folder in $ownFolders) {
        if ([IO.Directory]::Exists($folder) -and -not [IO.Directory]::GetFileSystemEntries($folder)) { [IO.Directory]::Delete($folder) }
    }
    # After Ctrl-C, only this block runs.
    if ($status) { exit $status }
}
