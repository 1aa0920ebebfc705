<!-- An L1, for the nsevd on L0: eight guests with keys of their own, and 16 GiB for guests that share its key.
     'nsevctl deploy' writes such XML itself. This one boots files of your own, and has its kernel measured. -->
<domain type="kvm">
  <name>l1</name>
  <metadata>
    <nsev:guest xmlns:nsev="urn:nsev:guest:1" tenant="provider" variant="sev-snp" attestation="hardware">
      <nsev:nested asids="8">
        <nsev:window size-mib="16384"/>
      </nsev:nested>
      <nsev:rendered stack="upstream" mechanism="virtualization" variant="sev-snp">
        <nsev:change what="emulator" value="/usr/bin/nsev-qemu-system-x86_64"/>
        <nsev:change what="loader" value="/usr/share/nsev/OVMF.amdsev.fd"/>
        <nsev:change what="memballoon" value="none"/>
        <nsev:change what="launch-security" value="sev-snp policy=0x30000 kernel-hashes"/>
        <nsev:change what="windows" value="sev_l1_window=16384M@0x100000000"/>
        <nsev:change what="qemu-arguments" value="-object sev-nested,id=nsev-l1,asids=8,passthrough=on -global x86_64-cpu.svm=on -global x86_64-cpu.npt=on -global x86_64-cpu.nrip-save=on -global x86_64-cpu.flushbyasid=on -global x86_64-cpu.lbrv=on -global x86_64-cpu.host-phys-bits=on"/>
      </nsev:rendered>
    </nsev:guest>
  </metadata>
  <memory unit="GiB">48</memory>
  <vcpu>8</vcpu>
  <cpu mode="custom">
    <model>EPYC-Milan</model>
  </cpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <loader readonly="yes" type="rom">/usr/share/nsev/OVMF.amdsev.fd</loader>
    <kernel>/var/lib/libvirt/boot/l1/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/boot/l1/initrd</initrd>
    <cmdline>sev_l1_window=16384M@0x100000000 console=ttyS0 systemd.import_credentials=no</cmdline>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <disk type="file">
      <source file="/var/lib/libvirt/images/l1.img"/>
      <target dev="vda" bus="virtio"/>
    </disk>
    <interface type="network">
      <source network="default"/>
      <model type="virtio"/>
      <driver name="qemu"/>
    </interface>
    <serial type="pty"/>
    <emulator>/usr/bin/nsev-qemu-system-x86_64</emulator>
    <memballoon model="none"/>
  </devices>
  <launchSecurity type="sev-snp" kernelHashes="yes">
    <policy>0x00030000</policy>
  </launchSecurity>
  <qemu:commandline xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
    <qemu:arg value="-object"/>
    <qemu:arg value="sev-nested,id=nsev-l1,asids=8,passthrough=on"/>
    <qemu:arg value="-global"/>
    <qemu:arg value="x86_64-cpu.svm=on"/>
    <qemu:arg value="-global"/>
    <qemu:arg value="x86_64-cpu.npt=on"/>
    <qemu:arg value="-global"/>
    <qemu:arg value="x86_64-cpu.nrip-save=on"/>
    <qemu:arg value="-global"/>
    <qemu:arg value="x86_64-cpu.flushbyasid=on"/>
    <qemu:arg value="-global"/>
    <qemu:arg value="x86_64-cpu.lbrv=on"/>
    <qemu:arg value="-global"/>
    <qemu:arg value="x86_64-cpu.host-phys-bits=on"/>
  </qemu:commandline>
</domain>
